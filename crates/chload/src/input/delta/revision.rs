//! How a path names a commit of a table, as in `events@12` and `events@HEAD^`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::input) enum Revision {
    Commit(u64),
    /// So many commits before the newest.
    BeforeHead(u64),
}

impl Revision {
    pub const HEAD: Self = Self::BeforeHead(0);

    /// The table's path and the revision, if `path` ends in one.
    pub fn split(path: &Path) -> Option<(&Path, Self)> {
        let (table, name) = path.to_str()?.rsplit_once('@')?;
        let revision = match name.strip_prefix("HEAD") {
            None => Self::Commit(number(name)?),
            Some(carets) if carets.bytes().all(|byte| byte == b'^') => {
                Self::BeforeHead(carets.len() as u64)
            }
            Some(back) => Self::BeforeHead(number(back.strip_prefix('~')?)?),
        };
        if table.is_empty() { None } else { Some((Path::new(table), revision)) }
    }
}

fn number(digits: &str) -> Option<u64> {
    if digits.starts_with('+') { None } else { digits.parse().ok() }
}

/// What `HEAD` stands for in one listing, by the name of each table. It is looked up once, so that
/// `@HEAD` and `@HEAD^` are neighbours whatever is committed meanwhile.
#[derive(Clone, Debug, Default)]
pub(crate) struct Heads {
    /// These tables are taken to have at most one commit more.
    pub consumed: BTreeMap<String, Head>,
    pub found: BTreeMap<String, Head>,
}

/// A watch stores it in its versions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    /// That of the table.
    pub id: String,
    pub commit: u64,
}

impl Heads {
    /// The commit that `revision` names in `table`, whose newest is `newest`, if there is one yet.
    pub(super) fn resolve(
        &mut self,
        table: &str,
        id: &str,
        revision: Revision,
        newest: u64,
    ) -> Option<u64> {
        match revision {
            Revision::Commit(commit) if commit > newest => None,
            Revision::Commit(commit) => Some(commit),
            Revision::BeforeHead(back) => {
                let commit = match self.consumed.get(table) {
                    Some(consumed) if consumed.id == id => {
                        newest.min(consumed.commit.saturating_add(1))
                    }
                    Some(_) => 0,
                    None => newest,
                };
                let head = self
                    .found
                    .entry(table.to_owned())
                    .or_insert(Head { id: id.to_owned(), commit });
                head.commit.checked_sub(back)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_number_or_head_after_the_last_at_sign_is_a_revision() {
        let split = |path| Revision::split(Path::new(path));
        assert_eq!(split("a@b/t@12"), Some((Path::new("a@b/t"), Revision::Commit(12))));
        assert_eq!(split("t@HEAD"), Some((Path::new("t"), Revision::HEAD)));
        assert_eq!(split("t@HEAD^^"), Some((Path::new("t"), Revision::BeforeHead(2))));
        assert_eq!(split("t@HEAD~10"), Some((Path::new("t"), Revision::BeforeHead(10))));
        for plain in ["t", "@1", "t@", "t@+1", "t@2x.csv", "t@HEADS", "t@HEAD~", "t@1/a.csv"] {
            assert_eq!(split(plain), None, "{plain}");
        }
    }

    #[test]
    fn the_head_stays_put_within_one_listing() {
        let mut heads = Heads::default();
        assert_eq!(heads.resolve("t", "id", Revision::HEAD, 5), Some(5));
        assert_eq!(heads.resolve("t", "id", Revision::BeforeHead(1), 6), Some(4));
        assert_eq!(heads.resolve("t", "id", Revision::BeforeHead(6), 6), None);
    }
}
