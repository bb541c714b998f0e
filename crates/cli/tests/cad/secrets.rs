use datumsync_testkit::{Program, Ran};

use crate::{bare, ezdxf, program};

fn convert(program: &Program) -> Ran {
    program.run_with(&["convert", "in.dxf", "out.dxf", "--overwrite", "--parameters-command", "cat similarity.json"])
}

#[test]
fn no_source_coordinate_and_no_image_of_a_guessable_point_is_written() {
    let program = program();
    ezdxf(
        &program,
        r#"
drawing = everything('R2018')
model = drawing.modelspace()
model.dxf.extmin = drawing.header['$EXTMIN'] = (0, 0, 0)
model.dxf.limmin, model.dxf.limmax = at(0, 0).vec2, at(70, 70).vec2
drawing.header['$INSBASE'] = drawing.header['$UCSORG'] = at(5, 5)
drawing.header['$UCSORGTOP'] = at(6, 6)
drawing.header.custom_vars.append('corner', f'{CORNER.y} {CORNER.x}')
drawing.ucs.add('SITE', dxfattribs={'origin': at(1, 1)})
drawing.views.add('GATE', dxfattribs={'center': at(9, 9).vec2, 'height': 20})
drawing.views.add('HOME', dxfattribs={'center': (0, 0), 'height': 20})
drawing.rootdict.add_xrecord('SURVEY').reset([(10, at(2, 2)), (1, 'kept')])
model.new_geodata().dxf.design_point = at(0, 0)
model.add_point(at(4, 4)).set_xdata('SOUTH', [(1000, 'X=2558345.625'), (1000, 'Y=426816.375'), (1010, at(4, 4))])
model.add_text('left').set_placement(at(5, 5)).dxf.align_point = (0, 0)
drawing.blocks.new('PASTED').add_line(at(3, 3), at(60, 50))
model.add_blockref('PASTED', (0, 0))
erased = model.add_aligned_dim(at(1, 1), at(9, 1), 1).render().dimension
model.delete_entity(erased)
drawing.saveas('in.dxf')
thumbnail = '  0\nSECTION\n  2\nTHUMBNAILIMAGE\n 90\n2\n310\nBEEF\n  0\nENDSEC\n  0\nEOF\n'
Path('in.dxf').write_text(Path('in.dxf').read_text().replace('  0\nEOF\n', thumbnail))
assert len(places_near('in.dxf', CORNER.xyz, 500)) > 500
"#,
    );
    let text = convert(&program).succeeds();
    assert!(text.contains("set to zero") && text.contains("geographic location"), "{text}");
    assert!(!program.read("out.dxf").contains("THUMBNAILIMAGE"));
    ezdxf(
        &program,
        "
for place in [CORNER.xyz, SIMILARITY([(0, 0)])[0]]:
    assert not (found := places_near('out.dxf', place, 500)), found
before, after = readfile('in.dxf'), readfile('out.dxf')
assert not after.audit().errors and after.modelspace()[0].get_xdata('SOUTH')[0].value == '141101'
# A pattern starts elsewhere, since its phase would tell of the shift.
lined = {str(hatch) for hatch in before.modelspace().query('HATCH') if hatch.has_pattern_fill}
wrong = {entity for entity, error in errors(before, after, SIMILARITY).items() if error > MILLIMETRE}
assert wrong == lined, wrong",
    );
}

#[test]
fn what_would_give_the_parameters_away_stops_the_run() {
    let program = program();
    let point = "0 POINT 10 426816.375 20 2558345.625";
    let block = format!("0 SECTION 2 BLOCKS 0 BLOCK 2 OLD 10 0 20 0 {point} 0 ENDBLK 0 ENDSEC ").replace(' ', "\n");
    for (drawing, cause) in [
        (bare(&format!("{point} 0 LINE 10 426800 20 2558300 11 0 21 0")), "(0, 0)"),
        (bare(&format!("{point} 0 INSERT 2 XREF 10 0 20 0")), "(0, 0)"),
        (bare("0 TEXT 10 426816.375 20 2558345.625 40 1 1 X=2558345.63"), "states source coordinates"),
        (bare(&format!("{point} 0 MTEXT 67 1 10 5 20 5 1 2558345,38426816")), "states source coordinates"),
        (block + &bare(point), "drawn in source coordinates"),
    ] {
        program.write("in.dxf", drawing);
        let ran = convert(&program);
        assert!(!ran.stderr.contains("25583") && !program.path("out.dxf").exists(), "{}", ran.stderr);
        ran.fails(1, &[cause]);
    }
    program.write("in.dxf", bare("0 TEXT 10 426816.375 20 2558345.625 40 1 1 S=12345.67,2024"));
    convert(&program).succeeds();
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipeline_hands_the_system_neither_the_shift_nor_a_source_coordinate() {
    let program = program();
    ezdxf(&program, "Path('in').mkdir(); everything('R2018').saveas('in/plan.dxf')");
    let transform = "[transform]\nparameters = { command = ['cat', 'similarity.json'] }";
    program.write("p.toml", format!("name = 'p'\n[source]\nurl = 'in'\n[target]\nurl = 'out'\n{transform}"));
    // Only root can read the calls of a process that is not dumpable, so that one request is left out.
    let strace = "strace -f -qq -v -s 16777216 --detach-on=execve --raw=read,pread64,readv --inject=prctl:retval=0";
    program.shell(&format!("{strace} -o trace {} sync p.toml", env!("CARGO_BIN_EXE_datumsync"))).succeeds();
    let trace = program.read("trace");
    assert!(trace.contains("LWPOLYLINE") && trace.contains("fingerprint"), "the trace is blind");
    for mark in ["1386517.2", "730149.7", "108037.2", "61.83749", "426812.3", "2558341.6"] {
        assert!(!trace.contains(mark), "{mark} is in the trace");
    }
}

/// A small grid, on which areas and ordinates look alike.
fn labelled(text: &str) -> String {
    bare("0 LINE 10 40123.456 20 28234.567 11 40223 21 28334 0 MTEXT 10 40126.4 20 28237.5 40 1 1 TEXT1")
        .replace("TEXT1", text)
}

#[test]
fn a_label_is_found_in_any_spelling_and_an_area_is_none() {
    let program = program();
    for label in [
        "X-28234.567",
        "X=28 234.567",
        "X=28,234.567",
        "X=28234,567",
        "28.234,567",
        "28234.57",
        "X=28234",
        "28 234 / 40 123",
        "28234567 40123456",
        "Ｘ＝２８２３４．５６７",
        r"28234{\H0.7x;.567}",
        "面积 12.5 X=28234.57",
    ] {
        program.write("in.dxf", labelled(label));
        let ran = convert(&program);
        assert!(ran.stderr.contains("states source coordinates"), "{label}");
    }
    let wide_in_gbk = b"\xA3\xB2\xA3\xB8\xA3\xB2\xA3\xB3\xA3\xB4\xA3\xAE\xA3\xB5";
    let drawing = labelled("@");
    let (before, after) = drawing.split_once('@').unwrap();
    std::fs::write(program.path("in.dxf"), [before.as_bytes(), wide_in_gbk, after.as_bytes()].concat()).unwrap();
    convert(&program).fails(1, &["states source coordinates"]);
    for area in ["面积 40150.25", r"\U+9762\U+79EF 40150.25", "40150.25㎡", "Area: 40,150.25", "No. 40150"] {
        program.write("in.dxf", labelled(area));
        convert(&program).succeeds();
    }
}

#[test]
fn a_label_beside_its_point_does_not_reach_a_table() {
    let program = program();
    let convert = |label| {
        program.write("in.dxf", labelled(label));
        program.run_with(&["convert", "in.dxf", "out.csv", "--parameters-command", "cat similarity.json"])
    };
    for label in ["28234.57 40123.46", "X=28 234,57"] {
        convert(label).fails(1, &["source coordinates stand in column \"Text\""]);
    }
    convert("40150.25").fails(1, &["line 15", "source coordinates in column \"Text\""]);
    convert("Area 40150.25").succeeds();
}

#[test]
fn a_public_run_counts_the_labels_that_state_the_old_grid() {
    let program = program();
    ezdxf(
        &program,
        "
drawing = blank(); model = drawing.modelspace()
model.add_ordinate_x_dim(at(0, 0), (0, 5)).render()
for text in f'X={CORNER.y}', 'Plot 1024': model.add_text(text).set_placement(at(3, 3))
drawing.saveas('in.dxf')",
    );
    let text = program.run("convert in.dxf out.dxf --parameters similarity.json").succeeds();
    assert!(text.contains("coordinates of the old grid (2)"), "{text}");
}
