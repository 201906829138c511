use std::process::ExitCode;

fn main() -> ExitCode {
    let unit = std::env::args().nth(1).unwrap_or_default();
    let Some(metres) = units::metres(&unit) else {
        eprintln!("unknown unit {unit:?}");
        return ExitCode::FAILURE;
    };
    println!("1 {unit} = {metres} m");
    ExitCode::SUCCESS
}
