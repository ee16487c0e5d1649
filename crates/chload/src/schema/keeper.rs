//! Where a replicated table lives in Keeper.

use super::lex;
use super::name::TableId;

/// A table's Keeper path and replica name. Both may hold macros of the server, but none that depends
/// on the table, so they mean the same in the definition of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeeperPath {
    pub path: String,
    pub replica: String,
}

impl KeeperPath {
    /// From the `arguments` of the replicated engine of the table `id`; `None` if they name no path.
    pub fn of(arguments: &[String], id: &TableId, uuid: &str) -> Option<Self> {
        let argument = |position: usize| {
            let text = lex::text_literal(arguments.get(position)?)?;
            let text = text.replace("{uuid}", uuid);
            Some(text.replace("{database}", &id.database).replace("{table}", &id.table))
        };
        Some(Self { path: argument(0)?, replica: argument(1)? })
    }

    /// The path beside this one, for a table that is to have the same replicas.
    pub fn sibling(&self, suffix: &str) -> Self {
        let path = format!("{}{suffix}", self.path.trim_end_matches('/'));
        Self { path, replica: self.replica.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sibling_keeps_the_keeper_and_the_macros_of_the_server_only() {
        let arguments = ["'aux:/ch/{shard}/{database}/{uuid}/'", "'{replica}'", "ver"];
        let arguments = arguments.map(str::to_owned);
        let table = KeeperPath::of(&arguments, &TableId::new("db", "t"), "0f").unwrap();
        let sibling = table.sibling("_more");
        assert_eq!(sibling.path, "aux:/ch/{shard}/db/0f_more");
        assert_eq!(sibling.replica, "{replica}");
        assert_eq!(KeeperPath::of(&arguments[2..], &TableId::new("db", "t"), "0f"), None);
    }
}
