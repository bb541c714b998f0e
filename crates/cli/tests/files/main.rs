//! Files as sources, targets and feeds, judged by Python's own readers, GDAL, PyArrow and openpyxl.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod cuts;
mod delimited;
mod excel;
mod feeds;
mod foresight;
mod geometry;
mod habits;
mod json;
mod parquet;
mod retyping;
mod syncing;
mod unmoved;
mod web;

use datumsync_testkit::{Program, python};
use serde_json::Value;

const ORDERS: &str = "OrderID,Customer,Amount\n101,张三,150.00\n102,007,\n103,\"Li, \"\"Si\"\"\",7.5\n";

fn orders() -> Value {
    serde_json::json!([
        {"OrderID": "101", "Customer": "张三", "Amount": "150.00"},
        {"OrderID": "102", "Customer": "007", "Amount": ""},
        {"OrderID": "103", "Customer": "Li, \"Si\"", "Amount": "7.5"},
    ])
}

fn program() -> Program {
    Program::new(env!("CARGO_BIN_EXE_datumsync"))
}

#[track_caller]
fn py(program: &Program, script: &str) -> String {
    python(program.folder(), &format!("import csv, json\n{script}"))
}

/// A file's records, by way of a conversion to JSON.
#[track_caller]
fn records(program: &Program, source: &str) -> Value {
    program.run(&format!("convert {source} - --target-format json")).json(0)
}

/// Writes `p.toml`. Each argument continues its section.
fn pipeline(program: &Program, source: &str, table: &str, target: &str) {
    let table = if table.is_empty() { String::new() } else { format!("[[tables]]\n{table}") };
    program.write("p.toml", format!("name = 'p'\n[source]\nurl = {source}\n{table}\n[target]\nurl = {target}\n"));
}

/// The first table's counts of these names.
#[track_caller]
fn counts<const N: usize>(program: &Program, command: &str, code: i32, names: [&str; N]) -> [u64; N] {
    let report = program.run(&format!("{command} p.toml --json")).json(code);
    names.map(|name| report["tables"][0][name].as_u64().unwrap())
}

#[track_caller]
fn sync(program: &Program) -> [u64; 3] {
    counts(program, "sync", 0, ["inserted", "updated", "deleted"])
}

fn listing(program: &Program, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(program.path(folder)).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
