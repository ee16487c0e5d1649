//! Text read without a server.
