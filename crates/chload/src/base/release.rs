//! The versions of ClickHouse, and what sets the older ones apart.

/// A version such as 25.8, without its patch number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Release(pub u32, pub u32);

impl Release {
    /// Whether `azureBlobStorageCluster` takes a connection string. On 24.8 the other nodes misread it.
    pub fn shares_azure_reads(self) -> bool {
        self >= Self(25, 8)
    }

    /// The first that has every function and statement that chload cannot do without.
    pub const OLDEST: Self = Self(24, 0);

    /// Reads what `version()` gives.
    pub fn parse(version: &str) -> Option<Self> {
        let mut numbers = version.split('.');
        let major = numbers.next()?.parse().ok()?;
        let minor = numbers.next()?.parse().ok()?;
        Some(Self(major, minor))
    }

    /// Whether it reads Parquet's type for UUIDs. 25.8 takes the bytes for text.
    pub fn reads_parquet_uuids(self) -> bool {
        self >= Self(26, 11)
    }

    /// Whether one `DROP TABLE` takes several tables, and drops them in their order.
    pub fn drops_several_tables(self) -> bool {
        self >= Self(24, 8)
    }

    /// Whether it has `ATTACH PARTITION ALL FROM`.
    pub fn attaches_all_partitions(self) -> bool {
        self >= Self(25, 0)
    }

    /// Whether it breaks off a reply that fails after status 200, and does not end it as if it were
    /// whole.
    pub fn cuts_failed_replies(self) -> bool {
        self >= Self(25, 0)
    }

    /// Whether `JSON` is the stable type, which takes its values as text.
    pub fn has_json(self) -> bool {
        self >= Self(25, 3)
    }

    /// Whether a TTL may be a `Date32` or a `DateTime64`.
    pub fn has_wide_ttl(self) -> bool {
        self >= Self(25, 6)
    }

    /// Whether `_partition_id` is right in a query that a projection answers.
    pub fn projects_partition_ids(self) -> bool {
        self >= Self(25, 8)
    }

    /// Whether a lightweight `DELETE` needs `ALTER UPDATE` on the column that marks deleted rows.
    pub fn deletes_by_update(self) -> bool {
        self <= Self(26, 3)
    }

    /// Whether `total_rows` may include the rows of lightweight updates. It does on 25.8 and 26.3.
    pub fn counts_patches_as_rows(self) -> bool {
        self < Self(26, 11)
    }

    /// Whether a restart brings back the parts that `REPLACE PARTITION` took out of a table that is
    /// not replicated, for as long as they are on disk.
    pub fn revives_replaced_parts(self) -> bool {
        self < Self(26, 7)
    }
}
