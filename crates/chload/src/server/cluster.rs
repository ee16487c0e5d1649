//! Finding the servers of a cluster.
//!
//! `system.clusters` has no HTTP addresses, and any address may be that of a load balancer. So each
//! server that is reached is asked which shard it belongs to.

use std::sync::Arc;

use serde::Deserialize;
use tokio::sync::OnceCell;

use super::http::Client;
use crate::base::error::{Error, ErrorKind, Result};
use crate::schema::name::quote;
use crate::sql;

/// A cluster as one server sees it.
#[derive(Clone, Debug)]
pub(crate) struct Cluster {
    pub name: String,
    /// The server that the user's address led to.
    pub entry: Client,
    /// Never empty, and in the order of their shards.
    members: Vec<ClusterMember>,
    /// The native and the HTTP port of each server that could be asked.
    ports: Arc<OnceCell<Vec<(u16, u16)>>>,
}

/// A shard as `system.clusters` lists it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClusterShard {
    pub number: u32,
    pub weight: usize,
    pub replicas: usize,
}

/// A row of [`sql::cluster::members`].
#[derive(Clone, Debug, Deserialize)]
struct ClusterMember {
    shard: u32,
    weight: usize,
    host: String,
    port: u16,
    is_local: u8,
}

impl Cluster {
    /// The cluster `name`, which may be a macro such as `{cluster}`.
    pub async fn observe(client: &Client, mut name: String) -> Result<Self> {
        let entry = client.on_one_server().await?;
        if let Some(key) = name.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
            name = entry.value(&sql::cluster::expand_macro(key)).await?;
        }
        let members = members(&entry, &name).await?;
        if members.is_empty() {
            return Err(Error::config(format!("the server knows no cluster {name}")));
        }
        Ok(Self { name, entry, members, ports: Arc::default() })
    }

    pub fn shards(&self) -> Vec<ClusterShard> {
        let mut shards = Vec::new();
        for members in self.members.chunk_by(|a, b| a.shard == b.shard) {
            let ClusterMember { shard: number, weight, .. } = members[0];
            shards.push(ClusterShard { number, weight, replicas: members.len() });
        }
        shards
    }

    fn members_of(&self, shard: u32) -> impl Iterator<Item = &ClusterMember> {
        self.members.iter().filter(move |member| member.shard == shard)
    }

    /// A client on one replica of `shard`: the first that answers.
    pub async fn connect(&self, shard: u32) -> Result<Client> {
        let connection = self.entry.connection();
        if let Some(url) = connection.shard_urls.get(&shard) {
            let given = self.entry.at(connection.at_url(url)?)?;
            match self.connect_at(&given, shard).await {
                Ok(Some(client)) => return Ok(client),
                Ok(None) => {
                    let url = given.connection().url();
                    return Err(Error::config(format!("{url} leads to none of its servers")));
                }
                Err(error) if is_down(&error) && self.members_of(shard).count() > 1 => {}
                Err(error) => return Err(error),
            }
        }
        if self.members_of(shard).any(|member| member.is_local == 1) {
            return Ok(self.entry.clone());
        }

        // Every way is tried once before any is waited for.
        let mut addresses = Vec::new();
        for member in self.members_of(shard) {
            addresses.extend(self.addresses(member).await?);
        }
        for address in &addresses {
            if let Ok(Some(client)) = self.reach(&address.with_retries(0), shard).await {
                return Ok(client);
            }
        }
        if let Some(client) = self.behind(&self.entry, shard).await?.pop() {
            return Ok(client);
        }
        let mut failure = Error::new(ErrorKind::Connection, "none of its servers was found");
        for address in &addresses {
            match self.reach(address, shard).await {
                Ok(Some(client)) => return Ok(client),
                Ok(None) => {}
                Err(error) if is_down(&error) => failure = error,
                Err(error) => return Err(error),
            }
        }
        let mut hint = format!("if it is up, give its address as --shard-url {shard}=URL");
        if self.ports.get().is_some_and(Vec::is_empty) {
            let user = quote(&connection.user);
            hint += &format!(", or let chload ask for its port: GRANT REMOTE ON *.* TO {user}");
        }
        Err(failure.with_hint(hint))
    }

    /// A client on each replica of `shard` that can be reached.
    pub async fn replicas(&self, shard: u32) -> Result<Vec<Client>> {
        let connection = self.entry.connection();
        let wanted = self.members_of(shard).count();
        if wanted == 1 {
            return Ok(vec![self.connect(shard).await?]);
        }
        let mut found = self.behind(&self.entry, shard).await?;
        if let Some(url) = connection.shard_urls.get(&shard) {
            let given = self.entry.at(connection.at_url(url)?)?;
            add_new(&mut found, self.behind(&given, shard).await.unwrap_or_default());
        }
        for member in self.members_of(shard).filter(|member| member.is_local == 0) {
            for address in self.addresses(member).await? {
                if found.len() < wanted {
                    let reached = self.reach(&address.impatient(), shard).await;
                    add_new(&mut found, reached.unwrap_or_default());
                }
            }
        }
        Ok(found)
    }

    /// A server of `shard` at the address that the user gave for it.
    async fn connect_at(&self, address: &Client, shard: u32) -> Result<Option<Client>> {
        match self.reach(address, shard).await? {
            Some(client) => Ok(Some(client)),
            None => Ok(self.behind(address, shard).await?.pop()),
        }
    }

    /// The server that answers at `address`, unless it belongs to another shard. One that does not
    /// recognise its own host name, as behind address translation, cannot say.
    async fn reach(&self, address: &Client, shard: u32) -> Result<Option<Client>> {
        let client = address.on_one_server().await?;
        let own = self.shards_of(&client).await?;
        if own.is_empty() || own.contains(&shard) {
            return Ok(Some(client.with_retries(client.connection().retries)));
        }
        Ok(None)
    }

    /// The servers behind `address` that say that they belong to `shard`.
    async fn behind(&self, address: &Client, shard: u32) -> Result<Vec<Client>> {
        let mut found = Vec::new();
        for client in address.on_each_server().await? {
            if self.shards_of(&client).await?.contains(&shard) {
                found.push(client);
            }
        }
        Ok(found)
    }

    async fn shards_of(&self, client: &Client) -> Result<Vec<u32>> {
        let members = members(client, &self.name).await?.into_iter();
        Ok(members.filter(|member| member.is_local == 1).map(|member| member.shard).collect())
    }

    /// Where `member` may answer: at the port that it says it has, if the user may ask, and at that
    /// of the user's address.
    async fn addresses(&self, member: &ClusterMember) -> Result<Vec<Client>> {
        let connection = self.entry.connection();
        let ask = || async {
            let query =
                sql::cluster::ports(&self.name, &format!("{}_port", connection.url.scheme()));
            self.entry.impatient().rows(&query).await.unwrap_or_default()
        };
        let known = self.ports.get_or_init(ask).await.iter();
        let own = known.filter(|(native, _)| *native == member.port);
        let mut ports: Vec<_> = own.map(|(_, port)| Some(*port)).collect();
        if !ports.contains(&connection.url.port_or_known_default()) {
            ports.push(None);
        }
        ports
            .into_iter()
            .map(|port| self.entry.at(connection.at_host(&member.host, port)?))
            .collect()
    }
}

async fn members(client: &Client, cluster: &str) -> Result<Vec<ClusterMember>> {
    match client.rows(&sql::cluster::members(cluster)).await {
        Err(error) if error.kind() == ErrorKind::Access => {
            let user = quote(&client.connection().user);
            Err(error.with_hint(format!(
                "as an administrator, run: GRANT SELECT ON system.clusters TO {user}"
            )))
        }
        members => members,
    }
}

fn is_down(error: &Error) -> bool {
    error.kind() == ErrorKind::Connection
}

fn add_new(found: &mut Vec<Client>, more: impl IntoIterator<Item = Client>) {
    for client in more {
        if !found.iter().any(|known| known.identity() == client.identity()) {
            found.push(client);
        }
    }
}
