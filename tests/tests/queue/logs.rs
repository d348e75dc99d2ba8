use std::sync::Arc;

use futures_util::TryStreamExt;
use iosor::message::{Key, Time};
use iosor::queue::logs::{Detail, Log, Logs, Record};

use crate::on_every_queue;
use crate::subject::{Subject, sms};

on_every_queue!(a_log_keeps_exactly_its_newest_records, erasure_removes_only_what_matches);

fn twin(number: i64) -> Record {
    let detail = Detail::Twin { key: Key([0; 16]), sms: sms(None, "again") };
    Record { seen_at: Time::from_millis(number), source: "main".into(), detail }
}

async fn numbers(logs: &Arc<Logs>, log: Log) -> Vec<i64> {
    let records = logs.clone().read(log).try_concat().await.unwrap();
    records.iter().map(|record| record.seen_at.millis()).collect()
}

async fn a_log_keeps_exactly_its_newest_records(subject: Subject) {
    let logs = Logs::new(subject.open().await, 10);
    for number in 0..100 {
        logs.push(Log::Twins, &twin(number));
        if number % 7 == 0 && number > 40 {
            logs.flush().await.unwrap();
        }
    }
    assert_eq!(numbers(&logs, Log::Twins).await, Vec::from_iter(90..100));
    assert!(numbers(&logs, Log::Events).await.is_empty());
    let reopened = Logs::new(subject.open().await, 10);
    assert_eq!(numbers(&reopened, Log::Twins).await, Vec::from_iter(90..100));
}

async fn erasure_removes_only_what_matches(subject: Subject) {
    let logs = Logs::new(subject.open().await, 100);
    for number in 0..9 {
        logs.push(Log::Twins, &twin(number));
        if number % 3 == 2 {
            logs.flush().await.unwrap();
        }
    }
    assert_eq!(logs.erase(|record| record.seen_at.millis() < 4).await.unwrap(), 4);
    logs.push(Log::Twins, &twin(9));
    assert_eq!(numbers(&logs, Log::Twins).await, Vec::from_iter(4..10));
}
