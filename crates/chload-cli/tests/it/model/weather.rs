//! Runs a command under random faults, while another client inserts.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::rig::{Db, Dice, Fault, Proxy, Run};

/// The ids of the other client start here. Its rows are on the 28th, which is in no scope.
pub const FOREIGN: usize = 100_000;

/// One run of a command, and what it met.
pub struct Attempt {
    pub run: Run,
    pub faults: usize,
    /// The ids that the other client has inserted, and had acknowledged.
    pub inserted: Vec<usize>,
    pub events: Vec<String>,
}

#[derive(Default)]
struct Log {
    faults: AtomicUsize,
    inserted: Mutex<Vec<usize>>,
    events: Mutex<Vec<String>>,
    is_cut_off: AtomicBool,
    is_doomed: AtomicBool,
}

pub fn attempt(db: &Db, command: &str, dice: &mut Dice) -> Attempt {
    static NEXT_ID: AtomicUsize = AtomicUsize::new(FOREIGN);
    let rolls: Vec<[usize; 4]> = (0..256).map(|_| [0; 4].map(|_| dice.below(100))).collect();
    let has_inserter = dice.below(2) == 0;
    let server = db.server.clone();
    let name = db.name.clone();
    let log = Arc::new(Log::default());
    let shared = log.clone();
    let proxy = Proxy::start(&db.server, move |number, statement| {
        let log = shared.clone();
        if log.is_cut_off.load(SeqCst) {
            return Fault::CutBefore;
        }
        let [fault_chance, kind, insert_chance, detail] = rolls[number % rolls.len()];
        let note = |what: &str| {
            let start: String = statement.chars().take(140).collect();
            log.events.lock().unwrap().push(format!("{what} at {number}: {start}"));
        };
        let publishes = ["ALTER", "EXCHANGE", "DELETE"].iter().any(|at| statement.starts_with(at));
        if has_inserter && insert_chance < if publishes { 40 } else { 4 } {
            let id = NEXT_ID.fetch_add(1, SeqCst);
            let day = format!("2024-0{}-28", 1 + detail % 3);
            // The second row has expired, if the table has a TTL.
            let rows = format!("({id}, '{day}', 0, 1), (-{id}, '{day}', 0, -1)");
            if server.query(&name, &format!("INSERT INTO t VALUES {rows}")).is_ok() {
                log.inserted.lock().unwrap().push(id);
                note(&format!("insert of {id} on {day}"));
            }
        }

        let is_query = statement.starts_with("SELECT");
        if fault_chance >= if is_query { 6 } else { 35 } {
            return Fault::Pass;
        }
        log.faults.fetch_add(1, SeqCst);
        let (what, fault) = match kind {
            0..18 => ("cut before", Fault::CutBefore),
            18..40 => ("cut after", Fault::CutAfter),
            40..50 => ("gateway error", Fault::Answer([429, 502, 503, 504][detail % 4])),
            50..72 => ("twice", Fault::Twice),
            72..95 => ("late", Fault::Late(detail % 12)),
            95..97 => {
                log.is_cut_off.store(true, SeqCst);
                ("outage", Fault::CutAfter)
            }
            _ => {
                log.is_cut_off.store(true, SeqCst);
                let log = log.clone();
                ("kill", Fault::CutAfterDoing(Box::new(move || log.is_doomed.store(true, SeqCst))))
            }
        };
        note(what);
        fault
    });

    let mut child = db.spawn(&format!("{command} --retries 4 {}", proxy.flags()));
    while child.try_wait().unwrap().is_none() {
        if log.is_doomed.load(SeqCst) {
            child.kill().unwrap();
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let run = Run::of(child);
    proxy.deliver_late();
    Attempt {
        run,
        faults: log.faults.load(SeqCst),
        inserted: log.inserted.lock().unwrap().clone(),
        events: log.events.lock().unwrap().clone(),
    }
}
