//! An HTTP proxy on loopback that breaks the requests it is told to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// What becomes of one request.
pub enum Fault {
    Pass,
    /// The connection is cut before the server hears of it.
    CutBefore,
    /// The server runs it, and the connection is cut in place of the reply.
    CutAfter,
    /// The server runs it, this is called, and then the connection is cut.
    CutAfterDoing(Box<dyn FnOnce() + Send>),
    /// The reply stops after this many bytes.
    Truncate(usize),
    /// The proxy itself answers with this status.
    Answer(u16),
    /// The server runs it twice, and the second reply is passed on.
    Twice,
    /// The proxy answers with 504, and delivers it after so many more requests, or at
    /// [`Proxy::deliver_late`].
    Late(usize),
    /// Each `name=value` of the URL is replaced by what this gives, or dropped.
    Rewrite(fn(&str) -> Option<String>),
}

type Rule = dyn Fn(usize, &str) -> Fault + Send + Sync;

pub struct Proxy {
    pub url: String,
    /// The proxy in front of a second shard, which shares the rule and the numbers of the requests.
    second_url: Option<String>,
    traffic: Arc<Traffic>,
}

#[derive(Default)]
struct Traffic {
    seen: Mutex<Vec<String>>,
    held: Mutex<Vec<HeldRequest>>,
}

struct HeldRequest {
    /// The number of the request that it is delivered before.
    due: usize,
    upstream: String,
    request: Request,
}

impl Traffic {
    /// Delivers the held requests that are due before the one of this `number`.
    fn deliver(&self, number: usize) {
        let mut held = self.held.lock().unwrap();
        for late in held.extract_if(.., |late| late.due <= number) {
            let _ = TcpStream::connect(late.upstream).and_then(|server| late.request.send(server));
        }
    }
}

impl Proxy {
    /// `rule` gets each request's number and the start of its body, which is the statement.
    pub fn start(
        upstream: &super::Server,
        rule: impl Fn(usize, &str) -> Fault + Send + Sync + 'static,
    ) -> Self {
        Self::in_front_of(upstream, None, Arc::new(rule))
    }

    /// The same for all servers of `db`.
    pub fn for_db(
        db: &super::Db,
        rule: impl Fn(usize, &str) -> Fault + Send + Sync + 'static,
    ) -> Self {
        Self::in_front_of(&db.server, db.second_shard.as_ref(), Arc::new(rule))
    }

    fn in_front_of(first: &super::Server, second: Option<&super::Server>, rule: Arc<Rule>) -> Self {
        let traffic = Arc::default();
        let url = listen(first, &traffic, &rule);
        let second_url = second.map(|second| listen(second, &traffic, &rule));
        Self { url, second_url, traffic }
    }

    /// The flags that send a command's requests through the proxy.
    pub fn flags(&self) -> String {
        let url = &self.url;
        match &self.second_url {
            Some(second) => format!("--url {url} --shard-url 1={url} --shard-url 2={second}"),
            None => format!("--url {url}"),
        }
    }

    /// A proxy that applies `fault` to the first request whose statement holds `text`.
    pub fn once(
        upstream: &super::Server,
        text: &'static str,
        fault: impl FnOnce() -> Fault + Send + 'static,
    ) -> Self {
        let fault = Mutex::new(Some(fault));
        Self::start(upstream, move |_, statement| {
            if !statement.contains(text) {
                return Fault::Pass;
            }
            let due = fault.lock().unwrap().take();
            due.map_or(Fault::Pass, |fault| fault())
        })
    }

    /// A proxy that has another client run `sql` just before the first statement that holds `text`.
    pub fn intruding(db: &super::Db, text: &'static str, sql: &'static str) -> Self {
        Self::intruding_with(db, text, sql, Fault::Pass)
    }

    /// The same, where that statement then meets `fault`.
    pub fn intruding_with(
        db: &super::Db,
        text: &'static str,
        sql: &'static str,
        fault: Fault,
    ) -> Self {
        let server = db.server.clone();
        let database = db.name.clone();
        Self::once(&db.server, text, move || {
            server.query(&database, sql).unwrap();
            fault
        })
    }

    /// The statements so far.
    pub fn seen(&self) -> Vec<String> {
        self.traffic.seen.lock().unwrap().clone()
    }

    /// Delivers all requests that [`Fault::Late`] still holds.
    pub fn deliver_late(&self) {
        self.traffic.deliver(usize::MAX);
    }
}

/// Wakes the accepting thread, which then ends and lets go of what the rule holds.
impl Drop for Proxy {
    fn drop(&mut self) {
        self.traffic = Arc::default();
        for url in [&self.url].into_iter().chain(&self.second_url) {
            let _ = TcpStream::connect(url.trim_start_matches("http://"));
        }
    }
}

/// Serves on a new port for as long as `traffic` lives, and gives the URL.
fn listen(upstream: &super::Server, traffic: &Arc<Traffic>, rule: &Arc<Rule>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let upstream = upstream.address();
    let traffic = Arc::downgrade(traffic);
    let rule = rule.clone();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Some(traffic) = traffic.upgrade() else { return };
            let upstream = upstream.clone();
            let rule = rule.clone();
            std::thread::spawn(move || serve(client, &upstream, &traffic, &*rule));
        }
    });
    url
}

/// Serves one request, and closes the connection.
fn serve(mut client: TcpStream, upstream: &str, traffic: &Traffic, rule: &Rule) -> io::Result<()> {
    let mut request = Request::read(&mut BufReader::new(&client))?;
    let start = &request.body[..request.body.len().min(2000)];
    let statement = String::from_utf8_lossy(start).into_owned();
    let number = {
        let mut seen = traffic.seen.lock().unwrap();
        seen.push(statement.clone());
        seen.len() - 1
    };
    traffic.deliver(number);
    let forward = |request: &Request| request.send(TcpStream::connect(upstream)?);
    match rule(number, &statement) {
        Fault::Pass => client.write_all(&forward(&request)?),
        Fault::CutBefore => Ok(()),
        Fault::CutAfter => forward(&request).map(drop),
        Fault::CutAfterDoing(action) => forward(&request).map(|_| action()),
        Fault::Truncate(length) => client.write_all(&forward(&request)?[..length]),
        Fault::Answer(status) => answer(client, status),
        Fault::Twice => {
            forward(&request)?;
            client.write_all(&forward(&request)?)
        }
        Fault::Late(requests) => {
            let due = number + 1 + requests;
            let late = HeldRequest { due, upstream: upstream.to_owned(), request };
            traffic.held.lock().unwrap().push(late);
            answer(client, 504)
        }
        Fault::Rewrite(change) => {
            request.rewrite_parameters(change);
            client.write_all(&forward(&request)?)
        }
    }
}

fn answer(mut client: TcpStream, status: u16) -> io::Result<()> {
    write!(client, "HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
}

/// A request's head without its framing, and its whole body.
pub(super) struct Request {
    head: String,
    body: Vec<u8>,
}

impl Request {
    pub fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut head = String::new();
        let mut length = 0;
        let mut chunked = false;
        loop {
            let line = read_line(reader)?;
            match line.to_lowercase().trim().split_once(": ") {
                _ if line == "\r\n" => break,
                Some(("content-length", value)) => length = value.parse().unwrap(),
                Some(("transfer-encoding", _)) => chunked = true,
                Some(("connection", _)) => {}
                // A client that knows of its proxy names the host in the first line.
                _ if head.is_empty() => head += &line.replace("http://clickhouse.invalid:8123", ""),
                _ => head += &line,
            }
        }
        let mut body = vec![0; length];
        reader.read_exact(&mut body)?;
        while chunked {
            let length = u64::from_str_radix(read_line(reader)?.trim(), 16).unwrap();
            reader.by_ref().take(length).read_to_end(&mut body)?;
            read_line(reader)?;
            chunked = length > 0;
        }
        Ok(Self { head, body })
    }

    pub fn first_line(&self) -> &str {
        self.head.lines().next().unwrap_or_default()
    }

    /// Gives the server's whole reply.
    pub fn send(&self, mut server: TcpStream) -> io::Result<Vec<u8>> {
        let Self { head, body } = self;
        let head = format!("{head}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        server.write_all(head.as_bytes())?;
        server.write_all(body)?;
        let mut reply = Vec::new();
        server.read_to_end(&mut reply)?;
        Ok(reply)
    }

    fn rewrite_parameters(&mut self, change: fn(&str) -> Option<String>) {
        let (start, rest) = self.head.split_once('?').unwrap();
        let (parameters, end) = rest.split_once(' ').unwrap();
        let parameters: Vec<String> = parameters.split('&').filter_map(change).collect();
        self.head = format!("{start}?{} {end}", parameters.join("&"));
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    if reader.read_line(&mut line)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(line)
}
