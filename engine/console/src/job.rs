//! What the runner hands to a console session.

use crate::failure::{ConsoleFailure, Result};
use crate::ostool::RunFile;
use crate::placeholders::{Placeholders, RecordedValues};
use crate::port;
use graph_kdl::Placeholder;
use graph_kdl::console::{Device, Serial, SerialAddress, Session};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A session, ready to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConsoleJob {
    /// The consoles and their script.
    pub session: Session,
    /// What fills each placeholder, bar those that the script records.
    pub values: Vec<(Placeholder, Vec<String>)>,
    /// The folder for `console.log` and `results.json`.
    pub out: String,
    /// The target's own. A run file may set a shorter one.
    pub timeout: Option<Duration>,
    /// A task: its output is shown as it comes, and with no script the console is the user's.
    pub interactive: bool,
    /// Its guests start halted, and wait for a debugger.
    pub gdb: bool,
}

impl ConsoleJob {
    /// Fails, with a whole message, if another program has open a device that a `serial` line names.
    /// The session checks this too, but from inside a sandbox it cannot see other programs' files.
    pub fn check_serial_devices(&self) -> Result<(), String> {
        let placeholders = Placeholders {
            known: &self.values,
            recorded: &RecordedValues::new(),
        };
        for console in &self.session.consoles {
            if let Device::Serial(serial) = &console.device
                && let Ok(Some(path)) = placeholders.optional(&serial.device)
            {
                port::check_unused(&path)
                    .map_err(|reason| port::cannot_open(&path, &reason).message)?;
            }
        }
        Ok(())
    }
}

/// Where a `serial` line leads. The target's own setting wins over the run file's.
pub(crate) fn serial_address(
    serial: &Serial,
    run_file: &RunFile,
    placeholders: Placeholders<'_>,
) -> Result<SerialAddress> {
    let address = placeholders
        .optional(&serial.device)?
        .or(run_file.serial.clone());
    let address = address.ok_or_else(|| {
        ConsoleFailure::new("the run file's `serial` is missing or empty; is its variable set? Or name the device, as in `serial \"/dev/ttyUSB0\" config=…`")
    })?;
    SerialAddress::parse(&address).map_err(ConsoleFailure::new)
}
