//! SoftHSM behind a module that counts logins, and can play a token that hangs or is about to lock.

use datumsync_testkit::Ran;

use crate::office::*;

/// Indices and offsets are those of `CK_FUNCTION_LIST` and `CK_TOKEN_INFO` in PKCS #11 2.40.
const WRAPPER: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
typedef unsigned long ulong;
typedef struct { unsigned char version[2]; ulong (*call[68])(); } List;
enum { GET_TOKEN_INFO = 6, LOGIN = 18, FLAGS_OFFSET = 96, FINAL_TRY = 0x20000 };
static List *real, own;
static ulong login(ulong session, ulong user, void *pin, ulong length) {
    FILE *log = fopen("logins", "a");
    fputs("x", log);
    fclose(log);
    while (getenv("HANG")) pause();
    return real->call[LOGIN](session, user, pin, length);
}
static ulong token_info(ulong slot, char *info) {
    ulong result = real->call[GET_TOKEN_INFO](slot, info);
    if (getenv("FINAL_TRY")) *(ulong *)(info + FLAGS_OFFSET) |= FINAL_TRY;
    return result;
}
ulong C_GetFunctionList(List **list) {
    ((ulong (*)(List **))dlsym(dlopen(SOFTHSM, RTLD_NOW), "C_GetFunctionList"))(&real);
    own = *real;
    own.call[LOGIN] = login;
    own.call[GET_TOKEN_INFO] = token_info;
    *list = &own;
    return 0;
}
"#;

fn office_with_wrapper() -> Office {
    let office = Office::new();
    office.use_token();
    office.program.write("wrapper.c", WRAPPER);
    let build = format!(r#"cc -std=gnu11 -shared -fPIC '-DSOFTHSM="{SOFTHSM}"' -o wrapper.so wrapper.c -ldl"#);
    office.program.shell(&build).succeeds();
    office.configure(&TOKEN.replace(SOFTHSM, "wrapper.so"), "");
    office.program.write("logins", "");
    office
}

fn run_with(office: &Office, line: &str, variable: &str, value: &str) -> Ran {
    office.command(line).env(variable, value).output().unwrap().into()
}

#[test]
fn a_wrong_pin_is_tried_once_and_a_last_try_is_never_used() {
    let office = office_with_wrapper();
    run_with(&office, "sync job.toml --watch", "PIN", "wrong").fails(3, &["PIN is wrong"]);
    assert_eq!(office.program.read("logins"), "x");
    run_with(&office, "sync job.toml", "PIN", "").fails(3, &["needs a PIN"]);
    run_with(&office, "sync job.toml", "FINAL_TRY", "1").fails(3, &["would lock"]);
    assert_eq!(office.program.read("logins"), "x");
    office.run("sync job.toml").succeeds();
    assert_eq!(office.program.read("logins"), "xx");
}

#[test]
fn a_process_that_runs_pipelines_again_does_not_repeat_a_wrong_pin() {
    let office = office_with_wrapper();
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "--exact", "token::three_syncs_that_are_refused"]);
    office.environment(&mut child);
    Ran::from(child.env("PIN", "wrong").output().unwrap()).succeeds();
    assert_eq!(office.program.read("logins"), "x");
}

#[test]
#[ignore = "runs as a child of a_process_that_runs_pipelines_again_does_not_repeat_a_wrong_pin"]
fn three_syncs_that_are_refused() {
    let pipeline = datumsync::Pipeline::load("job.toml".as_ref(), &[]).unwrap();
    for _ in 0..3 {
        let error = datumsync::sync(&pipeline, &Default::default(), &Default::default()).err().unwrap();
        assert!(error.message().contains("PIN"));
    }
}

#[test]
fn a_token_that_hangs_is_cut_off() {
    let office = office_with_wrapper();
    office.configure(&TOKEN.replace(SOFTHSM, "wrapper.so").replace("} }", "}, timeout = 0.5 }"), "");
    run_with(&office, "sync job.toml", "HANG", "1").fails(3, &["no answer within 0.5 s"]);
    assert!(!office.program.path("out.gpkg").exists());
}

#[test]
fn wrong_names_are_refused_and_loading_replaces_only_when_asked() {
    let office = Office::new();
    office.use_token();
    for (right, wrong, words) in [
        ("survey", "survy", r#"did you mean "survey""#),
        (r#""city""#, r#""town""#, "is not on the token"),
        (SOFTHSM, "libmissing.so", "cannot be loaded"),
    ] {
        office.configure(&TOKEN.replace(right, wrong), "");
        office.run("sync job.toml").fails(3, &[words]);
    }
    let load = format!("vault load-token {} --module {SOFTHSM} --token survey --label city", office.parameters());
    office.safe.write("parameters", table());
    office.run(&load).fails(2, &["--replace"]);
    office.run(&format!("{load} --replace")).succeeds();
    office.configure(TOKEN, "model = 'similarity'");
    office.run("fit --config job.toml").succeeds();
}
