//! Records as both queues store them: a 32-bit little-endian length, the format's version, and the
//! value in postcard. A chunk is records end to end.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::FORMAT;

const LENGTH_BYTES: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("the record is not in format {FORMAT}")]
    Format,
    #[error("the record is damaged: {0}")]
    Damaged(#[from] postcard::Error),
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    // Room for a usual message, so that the buffer does not grow.
    let mut record = Vec::with_capacity(256);
    record.extend([0, 0, 0, 0, FORMAT]);
    let mut record = postcard::to_extend(value, record).expect("records are plain data");
    let length = (record.len() - LENGTH_BYTES) as u32;
    record[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    record
}

/// Wraps bytes that are no record, so that they can travel among records and never decode.
pub(super) fn quarantine(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32 + 1).to_le_bytes()[..], &[0], bytes].concat()
}

pub fn decode<T: DeserializeOwned>(record: &[u8]) -> Result<T, DecodeError> {
    match record.get(LENGTH_BYTES..) {
        Some([FORMAT, value @ ..]) => Ok(postcard::from_bytes(value)?),
        _ => Err(DecodeError::Format),
    }
}

/// A damaged tail comes out as one last record, so that it is reported rather than skipped.
pub fn records(mut chunk: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let stated = chunk.first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize);
        let record = chunk.split_off(..chunk.len().min(LENGTH_BYTES + stated))?;
        (!record.is_empty()).then_some(record)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::{Body, Class, Key, Payload, Sms, Time, Work};

    fn work() -> Work {
        let sms = Sms {
            id: Some("m".into()),
            from: "+1".into(),
            to: "2".into(),
            body: Body::Text("Y".into()),
            sent_at: Some(Time::from_millis(1)),
            ..Sms::default()
        };
        Work {
            key: Key([7; 16]),
            fingerprint: None,
            source: "s".into(),
            class: Class::Bulk,
            received_at: Time::from_millis(2),
            payload: Payload::Message { scope: "g".into(), sms },
        }
    }

    #[test]
    fn format_1_is_pinned() {
        let stored = concat!(
            "2900000001",
            "07070707070707070707070707070707",
            "0001730204",
            "00016701016d022b3101320001590000000102"
        );
        assert_eq!(hex::encode(encode(&work())), stored);
        assert_eq!(decode::<Work>(&hex::decode(stored).unwrap()).unwrap(), work());
    }

    #[test]
    fn a_damaged_tail_is_reported_and_the_rest_is_read() {
        let record = encode(&work());
        for kept in 1..record.len() {
            let chunk = [&record[..], &record[..kept]].concat();
            let decoded: Vec<_> = records(&chunk).map(|r| decode::<Work>(r).ok()).collect();
            assert_eq!(decoded, [Some(work()), None]);
        }
    }
}
