//! ZooKeeper, and a relay before it that can lose a reply.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use super::daemon::{Daemon, installed};

/// The port of the ZooKeeper that all clusters of a run share. Their paths differ.
static ZOOKEEPER: LazyLock<u16> = LazyLock::new(|| {
    let jars = [
        "zookeeper",
        "zookeeper-jute",
        "metrics-core",
        "snappy-java",
        "slf4j-api",
        "slf4j-nop",
        "commons-io",
    ];
    let jars = jars.map(|jar| installed(&format!("servers/keeper/usr/share/java/{jar}.jar")));
    let class_path = std::env::join_paths(jars).unwrap();
    let config = "dataDir=data\\nclientPortAddress=127.0.0.1\\nclientPort=%s\\ntickTime=500\\n\
        maxSessionTimeout=60000\\nmaxClientCnxns=0\\nforceSync=no\\nadmin.enableServer=false\\n";
    let arguments = format!(
        "-Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djute.maxbuffer=50000000 \
         org.apache.zookeeper.server.ZooKeeperServerMain \
         $(printf '{config}' $PORT >zoo.cfg && echo ./zoo.cfg)"
    );
    Daemon::for_good(Path::new("java"), &arguments, &[("CLASSPATH", class_path.to_str().unwrap())])
});

/// One server's way to ZooKeeper.
#[derive(Clone)]
pub struct KeeperRelay {
    pub port: u16,
    /// The text of the request whose reply is to be lost.
    doomed: Arc<Mutex<Option<&'static str>>>,
}

impl KeeperRelay {
    pub fn start() -> Self {
        let keeper = *ZOOKEEPER;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), doomed: Arc::default() };
        let accepting = relay.clone();
        std::thread::spawn(move || {
            for server in listener.incoming().flatten() {
                let relay = accepting.clone();
                std::thread::spawn(move || relay.serve(server, keeper));
            }
        });
        relay
    }

    /// ZooKeeper will carry out the next request that holds `text`, and the connection is then cut in
    /// place of its reply.
    pub fn lose_reply_to(&self, text: &'static str) {
        *self.doomed.lock().unwrap() = Some(text);
    }

    /// Says whether that request has come, and waits for it no longer.
    pub fn has_lost_reply(&self) -> bool {
        self.doomed.lock().unwrap().take().is_none()
    }

    fn serve(&self, mut server: TcpStream, port: u16) -> io::Result<()> {
        let mut keeper = TcpStream::connect(("127.0.0.1", port))?;
        keeper.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let mut replies = keeper.try_clone()?;
        let mut listener = server.try_clone()?;
        std::thread::spawn(move || {
            let _ = io::copy(&mut replies, &mut listener);
            listener.shutdown(Shutdown::Both)
        });
        while let Ok(request) = read_request(&mut server) {
            let holds =
                |text: &mut &str| request.windows(text.len()).any(|at| at == text.as_bytes());
            if self.doomed.lock().unwrap().take_if(holds).is_some() {
                server.shutdown(Shutdown::Both)?;
                keeper.write_all(&request)?;
                // ZooKeeper may drop the request of a connection that has already closed.
                std::thread::sleep(Duration::from_millis(200));
                break;
            }
            keeper.write_all(&request)?;
        }
        keeper.shutdown(Shutdown::Both)
    }
}

/// One request, with the four bytes of its length.
fn read_request(server: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    server.read_exact(&mut length)?;
    let mut request = length.to_vec();
    request.resize(4 + u32::from_be_bytes(length) as usize, 0);
    server.read_exact(&mut request[4..])?;
    Ok(request)
}
