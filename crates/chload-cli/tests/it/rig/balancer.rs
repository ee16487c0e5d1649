//! A load balancer on loopback, which passes over the servers that are down.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;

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
    running: Arc<()>,
}

impl Balancer {
    pub fn start<'a>(servers: impl IntoIterator<Item = &'a Server>, picks: Picks) -> Self {
        let mut addresses: Vec<String> = servers.into_iter().map(Server::address).collect();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let running = Arc::new(());
        let balancer = Arc::downgrade(&running);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if balancer.strong_count() == 0 {
                    return;
                }
                let Some(server) = addresses.iter().find_map(|at| TcpStream::connect(at).ok())
                else {
                    continue;
                };
                addresses.rotate_left(1);
                std::thread::spawn(move || match picks {
                    Picks::PerRequest => relay_one_request(client, server),
                    Picks::PerConnection => relay_connection(client, server),
                });
            }
        });
        Self { url, running }
    }
}

/// Wakes the accepting thread, which then ends.
impl Drop for Balancer {
    fn drop(&mut self) {
        self.running = Arc::default();
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

/// The reply closes the connection, so the client's next request is balanced anew.
fn relay_one_request(mut client: TcpStream, server: TcpStream) -> io::Result<()> {
    let request = Request::read(&mut BufReader::new(&client))?;
    client.write_all(&request.send(server)?)
}

fn relay_connection(client: TcpStream, server: TcpStream) -> io::Result<()> {
    fn copy(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
        to.set_nodelay(true)?;
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Both)
    }
    let from_server = server.try_clone()?;
    let to_client = client.try_clone()?;
    std::thread::spawn(move || copy(from_server, to_client));
    copy(client, server)
}
