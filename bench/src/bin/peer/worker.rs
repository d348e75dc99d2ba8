//! The usual worker: a transaction for each message. It reads and deletes them in batches, which
//! spares it a round trip and a sync of Redis for each.

use iosor_bench::PEER_QUEUE;
use iosor_bench::bare_ledger::BareLedger;

const BATCH: usize = 256;

/// Each with its id, and its one field and value.
type Entries = Vec<(String, (String, String))>;

pub fn run(mut redis: redis::Connection, mut ledger: BareLedger) -> anyhow::Result<()> {
    let mut last = String::from("0");
    loop {
        let read = ("COUNT", BATCH, "BLOCK", 0, "STREAMS", PEER_QUEUE, &last);
        let ((_, entries),): ((String, Entries),) =
            redis::cmd("XREAD").arg(read).query(&mut redis)?;
        let mut delete = redis::cmd("XDEL");
        delete.arg(PEER_QUEUE);
        for (id, (_, message)) in entries {
            ledger.settle(id.as_bytes(), &message)?;
            delete.arg(&id);
            last = id;
        }
        delete.exec(&mut redis)?;
    }
}
