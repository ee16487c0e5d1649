//! A proxy that delivers a request twice, or late after it has answered with 504.

use crate::rig::{Db, Fault, Proxy};
use crate::sweep::three_months;

const WINDOW: &str = "replace t in.parquet --from 2024-01-15 --to 2024-03";
const REPLACED: &str = "1 0 | 2 1 | 3 1";

fn rows(db: &Db) -> String {
    db.sql("SELECT id, n FROM t ORDER BY ALL")
}

#[test]
fn an_attach_that_ran_twice_is_exit_3() {
    let db = three_months(Db::new());
    let proxy = Proxy::once(&db.server, "ATTACH PARTITION", || Fault::Twice);
    db.run(&format!("append t in.parquet {}", proxy.flags())).fails(3, &["twice", "202401"]);
}

#[test]
fn an_exchange_that_ran_twice_is_exit_3() {
    let db = three_months(Db::new());
    let proxy = Proxy::once(&db.server, "EXCHANGE", || Fault::Twice);
    db.run(&format!("{WINDOW} --atomic {}", proxy.flags())).fails(3, &["old table again"]);
    db.load(&format!("{WINDOW} --atomic"));
    assert_eq!(rows(&db), REPLACED);
}

#[test]
fn a_carry_or_a_swap_that_ran_twice_does_no_harm() {
    for statement in [") SELECT ", "REPLACE PARTITION"] {
        let db = three_months(Db::new());
        let proxy = Proxy::once(&db.server, statement, || Fault::Twice);
        db.load(&format!("{WINDOW} {}", proxy.flags()));
        assert_eq!(rows(&db), REPLACED);
    }
}

#[test]
fn a_late_statement_does_no_harm_or_is_told() {
    let appended = "1 0 | 2 0 | 2 1 | 3 0 | 3 1 | 4 0";
    for (command, statement, expected) in [
        ("append t in.parquet", "ATTACH PARTITION", appended),
        (&format!("{WINDOW} --atomic"), "EXCHANGE", REPLACED),
        (WINDOW, ") SELECT ", REPLACED),
        (&format!("{WINDOW} --in-place"), "DELETE FROM", REPLACED),
    ] {
        // The last delay lies past the end of each command.
        for delay in (0..16).chain([1000]) {
            let db = three_months(Db::new());
            let proxy = Proxy::once(&db.server, statement, move || Fault::Late(delay));
            let run = db.run(&format!("{command} {}", proxy.flags()));
            proxy.deliver_late();
            let warns = ["twice", "unknown whether"].iter().any(|text| run.stderr.contains(text));
            let is_told = run.status == Some(3) && warns && delay < 1000;
            if !is_told {
                run.ok();
                assert_eq!(rows(&db), expected, "{command} after {delay}");
            }
        }
    }
}
