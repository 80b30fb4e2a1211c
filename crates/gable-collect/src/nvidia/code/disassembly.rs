//! The text of a kernel's instructions, from the toolkit's `nvdisasm`.

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use gable_model::code::{Function, MachineCode};

use crate::nvidia::libraries::find_tool;

const TOOL: &str = "nvdisasm";

/// Gives its instructions their text, if they are NVIDIA's and lack it.
pub fn disassemble(function: &mut Function) -> Result<(), String> {
    let is_lacking = function.instructions.iter().all(|instruction| instruction.text.is_none());
    let Some(MachineCode { arch, bytes }) = function.machine_code.as_ref().filter(|_| is_lacking)
    else {
        return Ok(());
    };
    let capability: u32 = arch.trim_start_matches("sm_").parse().or(Err("its GPU is unknown"))?;
    let tool = find_tool(TOOL).ok_or(
        "nvdisasm is in no CUDA toolkit or Python environment; `pip install nvidia-cuda-nvdisasm` brings it",
    )?;
    let bytes = BASE64_STANDARD.decode(bytes).or(Err("its code is damaged"))?;
    let file =
        tempfile::NamedTempFile::new().and_then(|mut file| file.write_all(&bytes).map(|()| file));
    let file = file.map_err(|cause| format!("cannot write a temporary file: {cause}"))?;
    let run = |variant: &str| {
        let mut command = Command::new(&tool);
        command.arg("--binary").arg(format!("SM{capability}{variant}")).arg(file.path());
        command
            .stdin(Stdio::null())
            .output()
            .map_err(|cause| format!("cannot run {}: {cause}", tool.display()))
    };
    let mut output = run("")?;
    if !output.status.success() {
        // Some instructions, such as Hopper's for the tensor cores, are of one chip alone.
        output = run("a")?;
    }
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).trim().to_owned());
    }
    let listing = String::from_utf8_lossy(&output.stdout);
    let texts: HashMap<_, _> = listing.lines().filter_map(instruction).collect();
    for instruction in &mut function.instructions {
        instruction.text = instruction.offset.and_then(|offset| texts.get(&offset).cloned());
    }
    Ok(())
}

/// The offset and the text in a line such as `/*0010*/  S2R R6, SR_TID.X ;`.
fn instruction(line: &str) -> Option<(u64, String)> {
    let (offset, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let words = Vec::from_iter(rest.split(';').next()?.split_whitespace());
    Some((u64::from_str_radix(offset, 16).ok()?, words.join(" ")))
}
