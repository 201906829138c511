//! The client's side of RFC 2217: Telnet, with an option that sets up the server's serial line.

/// "Interpret as command". Twice, it is one byte of data.
const IAC: u8 = 255;
const DONT: u8 = 254;
const DO: u8 = 253;
const WONT: u8 = 252;
const WILL: u8 = 251;
const BEGIN_PARAMETERS: u8 = 250;
const END_PARAMETERS: u8 = 240;

const BINARY: u8 = 0;
const SUPPRESS_GO_AHEAD: u8 = 3;
const COM_PORT: u8 = 44;
/// The options that both sides are asked to use.
const OPTIONS: [u8; 2] = [BINARY, SUPPRESS_GO_AHEAD];

const SET_BAUD_RATE: u8 = 1;
const SET_DATA_SIZE: u8 = 2;
const SET_PARITY: u8 = 3;
const SET_STOP_SIZE: u8 = 4;
const SET_CONTROL: u8 = 5;
const PURGE_DATA: u8 = 12;
/// The server answers a command under its number plus 100.
const BAUD_RATE_SET: u8 = SET_BAUD_RATE + 100;
const DATA_PURGED: u8 = PURGE_DATA + 100;

const PARAMETERS_KEPT: usize = 16;
const NO_RFC_2217: &str = "the server does not speak RFC 2217; for a raw port, use tcp://";

pub(super) struct Telnet {
    baud: u32,
    state: TelnetState,
    parameters: Vec<u8>,
    handshake: Handshake,
}

#[derive(Clone, Copy)]
enum TelnetState {
    Data,
    Command,
    Option { verb: u8 },
    Parameters,
    CommandInParameters,
}

/// The answer that is awaited.
#[derive(Clone, Copy, PartialEq)]
enum Handshake {
    Consent,
    BaudRate,
    Purge,
    Done,
}

impl Telnet {
    /// Adds the opening requests to `replies`.
    pub(super) fn new(baud: u32, replies: &mut Vec<u8>) -> Self {
        for option in OPTIONS {
            replies.extend([IAC, WILL, option, IAC, DO, option]);
        }
        replies.extend([IAC, WILL, COM_PORT]);
        Self {
            baud,
            state: TelnetState::Data,
            parameters: Vec::new(),
            handshake: Handshake::Consent,
        }
    }

    /// The line is set up, and the server has dropped the output that it held.
    pub(super) fn is_ready(&self) -> bool {
        self.handshake == Handshake::Done
    }

    /// The error for a server that has stopped answering before that.
    pub(super) fn silence(&self) -> String {
        match self.handshake {
            Handshake::Consent => NO_RFC_2217.to_owned(),
            _ => "the server did not confirm the line's settings".to_owned(),
        }
    }

    pub(super) fn escaped(data: &[u8]) -> Vec<u8> {
        let repeated = |&byte: &u8| std::iter::repeat_n(byte, if byte == IAC { 2 } else { 1 });
        data.iter().flat_map(repeated).collect()
    }

    /// Moves the data among `bytes` to their start. Gives how much of it came before the line was
    /// ready, and its whole length.
    pub(super) fn decode(
        &mut self,
        bytes: &mut [u8],
        replies: &mut Vec<u8>,
    ) -> Result<(usize, usize), String> {
        let (mut stale, mut length) = (0, 0);
        for index in 0..bytes.len() {
            let byte = bytes[index];
            self.state = match (self.state, byte) {
                (TelnetState::Data, IAC) => TelnetState::Command,
                (TelnetState::Data, _) | (TelnetState::Command, IAC) => {
                    bytes[length] = byte;
                    length += 1;
                    stale += usize::from(!self.is_ready());
                    TelnetState::Data
                }
                (TelnetState::Command, WILL..=DONT) => TelnetState::Option { verb: byte },
                (TelnetState::Command, BEGIN_PARAMETERS) => {
                    self.parameters.clear();
                    TelnetState::Parameters
                }
                (TelnetState::Command, _) => TelnetState::Data,
                (TelnetState::Option { verb }, option) => {
                    self.negotiate(verb, option, replies)?;
                    TelnetState::Data
                }
                (TelnetState::Parameters, IAC) => TelnetState::CommandInParameters,
                (TelnetState::CommandInParameters, END_PARAMETERS) => {
                    self.take_answer(replies)?;
                    TelnetState::Data
                }
                (TelnetState::Parameters | TelnetState::CommandInParameters, _) => {
                    self.parameters.push(byte);
                    self.parameters.truncate(PARAMETERS_KEPT);
                    TelnetState::Parameters
                }
            };
        }
        Ok((stale, length))
    }

    /// An option that was asked for gets no reply, so that the two sides cannot loop.
    fn negotiate(&mut self, verb: u8, option: u8, replies: &mut Vec<u8>) -> Result<(), String> {
        match (verb, option) {
            (DO, COM_PORT) if self.handshake == Handshake::Consent => {
                command(SET_BAUD_RATE, &self.baud.to_be_bytes(), replies);
                // Eight bits. For the other three, 1 is no parity, one stop bit and no flow control.
                command(SET_DATA_SIZE, &[8], replies);
                for setting in [SET_PARITY, SET_STOP_SIZE, SET_CONTROL] {
                    command(setting, &[1], replies);
                }
                self.handshake = Handshake::BaudRate;
            }
            (DONT, COM_PORT) => return Err(NO_RFC_2217.to_owned()),
            (DO, COM_PORT) => {}
            _ if OPTIONS.contains(&option) => {}
            (DO, _) => replies.extend([IAC, WONT, option]),
            (WILL, _) => replies.extend([IAC, DONT, option]),
            _ => {}
        }
        Ok(())
    }

    fn take_answer(&mut self, replies: &mut Vec<u8>) -> Result<(), String> {
        match (self.handshake, &self.parameters[..]) {
            (Handshake::BaudRate, &[COM_PORT, BAUD_RATE_SET, a, b, c, d]) => {
                let (actual, wanted) = (u32::from_be_bytes([a, b, c, d]), self.baud);
                // A UART tolerates about this much.
                if actual.abs_diff(wanted) > wanted / 50 {
                    return Err(format!("the server set {actual} baud instead of {wanted}"));
                }
                // 1 is the buffer of what the server has received from the board.
                command(PURGE_DATA, &[1], replies);
                self.handshake = Handshake::Purge;
            }
            (Handshake::Purge, [COM_PORT, DATA_PURGED, ..]) => self.handshake = Handshake::Done,
            _ => {}
        }
        Ok(())
    }
}

fn command(code: u8, value: &[u8], replies: &mut Vec<u8>) {
    replies.extend([IAC, BEGIN_PARAMETERS, COM_PORT, code]);
    replies.extend(Telnet::escaped(value));
    replies.extend([IAC, END_PARAMETERS]);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The data that counts, from a server that answers with this baud rate.
    fn decoded(baud: u32, read_size: usize) -> Result<Vec<u8>, String> {
        let mut wire = vec![IAC, WILL, 1, IAC, DO, COM_PORT];
        wire.extend(b"old");
        command(BAUD_RATE_SET, &baud.to_be_bytes(), &mut wire);
        wire.extend(b"older");
        command(DATA_PURGED, &[1], &mut wire);
        wire.extend([b'a', IAC, IAC, IAC, 241, b'b']);
        let (mut replies, mut data) = (Vec::new(), Vec::new());
        let mut telnet = Telnet::new(0xff00, &mut replies);
        for read in wire.chunks_mut(read_size) {
            let (stale, length) = telnet.decode(read, &mut replies)?;
            data.extend(&read[stale..length]);
        }
        Ok(data)
    }

    #[test]
    fn only_data_after_the_purge_counts_wherever_reads_end() {
        for read_size in 1..50 {
            assert_eq!(decoded(0xff00, read_size).unwrap(), b"a\xffb");
        }
        assert!(decoded(9600, 7).unwrap_err().contains("set 9600 baud"));
    }
}
