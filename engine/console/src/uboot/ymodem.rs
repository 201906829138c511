//! Sends one file over the line, to U-Boot's `loady`.

use crate::event_loop::EventLoop;
use crate::failure::{ConsoleFailure, Result};
use std::time::{Duration, Instant};

const SMALL_BLOCK: u8 = 0x01;
const LARGE_BLOCK: u8 = 0x02;
const END: u8 = 0x04;
const ACCEPTED: u8 = 0x06;
const REFUSED: u8 = 0x15;
const CANCELLED: u8 = 0x18;
/// The receiver is ready, and wants checksums.
const READY: u8 = b'C';

const ATTEMPTS: usize = 10;
const ANSWER_TIME: Duration = Duration::from_secs(10);

/// The receiver must have said that it is ready.
pub(super) fn send(events: &mut EventLoop<'_>, on: usize, file: &[u8]) -> Result<()> {
    events.consoles[on].transfer = Some(Vec::new());
    let sent = YmodemSender { events, on }.file(file);
    let console = &mut events.consoles[on];
    let after = console.transfer.take().unwrap_or_default();
    console.take_in(&after);
    sent
}

struct YmodemSender<'a, 'b> {
    events: &'a mut EventLoop<'b>,
    on: usize,
}

impl YmodemSender<'_, '_> {
    fn file(&mut self, file: &[u8]) -> Result<()> {
        self.deliver(&block(0, format!("image\0{}", file.len()).as_bytes()))?;
        self.answer(&[READY])?;
        for (index, data) in file.chunks(1024).enumerate() {
            self.events.restart_stage();
            let delivered = self.deliver(&block((index + 1) as u8, data));
            delivered.map_err(|failure| {
                let sent = format!("{index} of {} KB sent", file.len().div_ceil(1024));
                ConsoleFailure::new(format!(
                    "{failure}\n  with {sent} over the line; TFTP is faster"
                ))
            })?;
        }
        self.deliver(&[END])?;
        self.answer(&[READY])?;
        // A header without a name ends the batch.
        self.deliver(&block(0, &[]))
    }

    fn deliver(&mut self, packet: &[u8]) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let console = &mut self.events.consoles[self.on];
            console.transfer = Some(Vec::new());
            console.keyboard.key(packet);
            // Past the header, a receiver that wants checksums refuses a block by asking again.
            let is_data = packet.get(1).is_some_and(|&number| number != 0);
            let answers: &[u8] = if is_data {
                &[ACCEPTED, CANCELLED, REFUSED, READY]
            } else {
                &[ACCEPTED, CANCELLED, REFUSED]
            };
            match self.answer(answers)? {
                Some(ACCEPTED) => return Ok(()),
                Some(CANCELLED) => {
                    return Err(ConsoleFailure::new("U-Boot cancelled the transfer"));
                }
                _ => {}
            }
        }
        Err(ConsoleFailure::new(format!(
            "U-Boot did not take a block in {ATTEMPTS} attempts; check the cable and the baud rate"
        )))
    }

    /// Takes the receiver's bytes up to the first that is `wanted`.
    fn answer(&mut self, wanted: &[u8]) -> Result<Option<u8>> {
        let deadline = Instant::now() + ANSWER_TIME;
        while Instant::now() < deadline {
            let console = &mut self.events.consoles[self.on];
            let heard = console.transfer.get_or_insert_default();
            if let Some(at) = heard.iter().position(|byte| wanted.contains(byte)) {
                return Ok(heard.drain(..=at).next_back());
            }
            heard.clear();
            console.still_connected()?;
            self.events.wait(Some(deadline), &[])?;
        }
        Ok(None)
    }
}

fn block(number: u8, data: &[u8]) -> Vec<u8> {
    let (kind, size) = if data.len() <= 128 {
        (SMALL_BLOCK, 128)
    } else {
        (LARGE_BLOCK, 1024)
    };
    let mut packet = [&[kind, number, !number], data].concat();
    packet.resize(3 + size, 0);
    let checksum = crc::Crc::<u16>::new(&crc::CRC_16_XMODEM).checksum(&packet[3..]);
    packet.extend(checksum.to_be_bytes());
    packet
}
