//! A load balancer on loopback, which passes over the servers that are down.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::Server;
use super::proxy::Request;

/// When a balancer turns to its next server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Picks {
    PerRequest,
    /// As that of ClickHouse Cloud does.
    PerConnection,
}

/// Serves until it is dropped.
pub struct Balancer {
    pub url: String,
    hook: Arc<Hook>,
}

/// What is to be done once, before the first request that holds a text.
type Hook = Mutex<Option<(&'static str, Box<dyn FnOnce() + Send>)>>;

impl Balancer {
    pub fn start<'a>(servers: impl IntoIterator<Item = &'a Server>, picks: Picks) -> Self {
        let mut addresses: Vec<String> = servers.into_iter().map(Server::address).collect();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let hook = Arc::<Hook>::default();
        let balancer = Arc::downgrade(&hook);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(hook) = balancer.upgrade() else { return };
                let Some(server) = addresses.iter().find_map(|at| TcpStream::connect(at).ok())
                else {
                    continue;
                };
                addresses.rotate_left(1);
                std::thread::spawn(move || match picks {
                    Picks::PerRequest => relay_one_request(client, server),
                    Picks::PerConnection => relay_connection(client, server, &hook),
                });
            }
        });
        Self { url, hook }
    }

    /// Has a balancer that picks per connection call `action` before it passes `text` on.
    pub fn before(&self, text: &'static str, action: impl FnOnce() + Send + 'static) {
        *self.hook.lock().unwrap() = Some((text, Box::new(action)));
    }
}

/// Wakes the accepting thread, which then ends.
impl Drop for Balancer {
    fn drop(&mut self) {
        self.hook = Arc::default();
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

/// The reply closes the connection, so the client's next request is balanced anew.
fn relay_one_request(mut client: TcpStream, server: TcpStream) -> io::Result<()> {
    let request = Request::read(&mut BufReader::new(&client))?;
    client.write_all(&request.send(server)?)
}

fn relay_connection(mut client: TcpStream, mut server: TcpStream, hook: &Hook) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut from_server = server.try_clone()?;
    let mut to_client = client.try_clone()?;
    std::thread::spawn(move || {
        let _ = io::copy(&mut from_server, &mut to_client);
        to_client.shutdown(Shutdown::Both)
    });
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let sent = String::from_utf8_lossy(&buffer[..length]);
        let due = hook.lock().unwrap().take_if(|(text, _)| sent.contains(*text));
        if let Some((_, action)) = due {
            action();
        }
        server.write_all(&buffer[..length])?;
    }
    server.shutdown(Shutdown::Both)
}
