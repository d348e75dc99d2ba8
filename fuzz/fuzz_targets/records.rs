//! The queues' stored records, however damaged.

#![no_main]

use iosor::message::Work;
use iosor::queue::codec;
use iosor::queue::logs::Record;

libfuzzer_sys::fuzz_target!(|chunk: &[u8]| {
    assert_eq!(codec::records(chunk).collect::<Vec<_>>().concat(), chunk, "no byte is skipped");
    for record in codec::records(chunk) {
        if let Ok(work) = codec::decode::<Work>(record) {
            assert_eq!(codec::decode::<Work>(&codec::encode(&work)).unwrap(), work);
            // Exports write whatever time was stored.
            work.received_at.to_string().parse::<iosor::message::Time>().unwrap();
        }
        if let Ok(logged) = codec::decode::<Record>(record) {
            assert_eq!(codec::decode::<Record>(&codec::encode(&logged)).unwrap(), logged);
        }
    }
});
