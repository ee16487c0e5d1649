//! A gate in front of an object store, which counts what passes and can ask its client to slow down.

use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::proxy::Request;

pub struct Gate {
    pub url: String,
    state: Arc<Mutex<GateState>>,
}

#[derive(Default)]
struct GateState {
    requests: Vec<String>,
    bytes: usize,
    busy_until: Option<Instant>,
}

impl Gate {
    pub fn to(endpoint: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gate = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        let state = gate.state.clone();
        let store = endpoint.trim_start_matches("http://").to_owned();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let state = state.clone();
                let store = store.clone();
                std::thread::spawn(move || serve(client, &store, &state));
            }
        });
        gate
    }

    /// The first line of each request since the last call, and the bytes of their replies.
    pub fn take_traffic(&self) -> (Vec<String>, usize) {
        let GateState { requests, bytes, .. } = std::mem::take(&mut *self.state.lock().unwrap());
        (requests, bytes)
    }

    pub fn slow_down_for(&self, time: Duration) {
        self.state.lock().unwrap().busy_until = Some(Instant::now() + time);
    }
}

fn serve(mut client: TcpStream, store: &str, state: &Mutex<GateState>) -> io::Result<()> {
    let request = Request::read(&mut BufReader::new(&client))?;
    if state.lock().unwrap().busy_until.is_some_and(|until| Instant::now() < until) {
        return write!(
            client,
            "HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        );
    }
    let reply = request.send(TcpStream::connect(store)?)?;
    let mut state = state.lock().unwrap();
    state.requests.push(request.first_line().to_owned());
    state.bytes += reply.len();
    drop(state);
    client.write_all(&reply)
}
