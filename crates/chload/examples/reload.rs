//! Replaces three days of `shop.orders` with `corrections.csv`, in a local server on the folder `db`.

use chload::{Destination, Local, Mode, Scope, Source, Write};

#[tokio::main]
async fn main() -> chload::Result<()> {
    let server = Local::new("db").start()?;
    let destination = Destination::new(server.connection())?;
    let window = Scope::window("2026-03-02", "2026-03-04")?;
    let write = Write::new("shop.orders".parse()?, Source::path("corrections.csv"))
        .mode(Mode::Replace(window));
    println!("{}", destination.write(write).await?);
    Ok(())
}
