//! A statement as an HTTP request: what goes in the URL, and what in the body.

use std::time::Duration;

use reqwest::header::CONNECTION;
use reqwest::multipart::{Form, Part};
use reqwest::{Body, RequestBuilder, Url};

use super::Server;
use super::transport::Transport;
use crate::base::error::shorten;
use crate::sql::Statement;

/// All that one attempt at a statement is built from.
#[derive(Clone, Copy)]
pub(super) struct HttpRequest<'a> {
    pub transport: &'a Transport,
    pub statement: &'a Statement,
    /// The client's own settings, which go with all its statements.
    pub settings: &'a [(&'static str, &'static str)],
    /// The database of the tables that the user's SQL names without one.
    pub database: Option<&'a str>,
    /// The same for every attempt, so that the server refuses one while another is running.
    pub query_id: &'a str,
    /// It is `None` until the server has answered the greeting.
    pub server: Option<&'a Server>,
    pub routing: Option<Routing<'a>>,
    /// Whether the server holds its reply back until the statement has ended. The status then
    /// tells of any failure, however late.
    pub wait_for_end: bool,
}

/// What takes a request to one server behind a load balancer.
#[derive(Clone, Copy)]
pub(super) struct Routing<'a> {
    pub session: &'a str,
    pub usage: SessionUse,
    /// The rest after which the server forgets the session.
    pub timeout: Duration,
    pub tag: &'a str,
    /// Whether the connection is closed after the reply.
    pub reconnects: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SessionUse {
    Opens,
    /// A server that lacks the session refuses the request.
    Demands,
}

impl<'a> HttpRequest<'a> {
    /// A request to a server of which nothing is known yet.
    pub fn first(transport: &'a Transport, statement: &'a Statement, query_id: &'a str) -> Self {
        Self {
            transport,
            statement,
            settings: &[],
            database: None,
            query_id,
            server: None,
            routing: None,
            wait_for_end: true,
        }
    }

    pub fn routed(self, routing: Option<Routing<'a>>) -> Self {
        Self { routing, ..self }
    }

    /// The query id as the server gets it.
    pub fn full_query_id(self) -> String {
        format!("chload-{}", self.query_id)
    }

    /// The request with the statement as its body.
    pub fn build(self) -> RequestBuilder {
        if self.statement.is_form() {
            return self.without_body().multipart(form(self.statement));
        }
        self.with_body(self.statement.text.clone())
    }

    /// The request with another body, which must begin with the statement.
    pub fn with_body(self, body: impl Into<Body>) -> RequestBuilder {
        self.without_body().body(body)
    }

    fn without_body(self) -> RequestBuilder {
        tracing::debug!("{}", shorten(self.statement.public_text().trim_end(), 2000));
        let mut request = self.transport.post(self.url());
        if let Some(routing) = self.routing {
            request = request.header("X-ClickHouse-Replica-Tag", routing.tag);
            if routing.reconnects {
                request = request.header(CONNECTION, "close");
            }
        }
        request
    }

    fn url(self) -> Url {
        let connection = self.transport.connection();
        // The statement's settings override the user's. Otherwise they are sent only where needed.
        let mut settings = connection.settings.clone();
        let of_client = self.settings.iter().map(|(name, value)| (*name, (*value).to_owned()));
        for (name, wanted) in self.statement.settings().chain(of_client) {
            if let Some(server) = self.server
                && let Some(value) = server.permitted(name, &wanted)
                && (server.value(name) != Some(&value) || settings.contains_key(name))
            {
                settings.insert(name.to_owned(), value);
            }
        }
        let mut url = connection.url.clone();
        let mut query = url.query_pairs_mut();
        query.extend_pairs(&settings);
        query.extend_pairs(&self.statement.options);
        query.extend_pairs(self.database.map(|name| ("database", name)));
        query.append_pair("query_id", &self.full_query_id());
        if let Some(Routing { session, usage, timeout, .. }) = self.routing {
            query.append_pair("session_id", session);
            query
                .append_pair("session_check", if usage == SessionUse::Demands { "1" } else { "0" });
            query.append_pair("session_timeout", &timeout.as_secs().to_string());
        }
        if self.wait_for_end {
            query.append_pair("wait_end_of_query", "1");
        }
        // A form carries the bound values itself, which keeps secrets out of logs of URLs.
        if !self.statement.is_form() {
            for (name, value) in &self.statement.params {
                query.append_pair(&format!("param_{name}"), value);
            }
        }
        drop(query);
        url
    }
}

/// The statement, then its bound values, then its temporary table. Every part has a known length,
/// so the request gets a `Content-Length`.
fn form(statement: &Statement) -> Form {
    let mut form = Form::new().text("query", statement.text.clone());
    for (name, value) in &statement.params {
        form = form.text(format!("param_{name}"), value.clone());
    }
    if let Some((name, rows)) = &statement.table {
        let part = Part::stream_with_length(rows.clone(), rows.len() as u64);
        form = form.part(name.clone(), part.file_name(name.clone()));
    }
    form
}

#[cfg(test)]
mod tests {
    use reqwest::header::CONTENT_LENGTH;

    use super::*;
    use crate::options::Connection;

    #[test]
    fn a_form_has_a_length_and_keeps_bound_values_out_of_the_url() {
        let transport = Transport::new(Connection::new("http://127.0.0.1:1").unwrap()).unwrap();
        let statement = Statement::new("SELECT {key:String} FROM rows")
            .bind("key", "hunter2")
            .with_table("rows", "n UInt8", "TSV", "1\n".into());
        let request = HttpRequest::first(&transport, &statement, "0").build().build().unwrap();
        assert!(request.headers().contains_key(CONTENT_LENGTH));
        assert!(!request.url().as_str().contains("hunter2"), "{}", request.url());
    }
}
