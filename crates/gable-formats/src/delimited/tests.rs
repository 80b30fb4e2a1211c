use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use gable_testkit::seeded;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

type Rows = Vec<(u64, Result<Vec<String>, Damage>)>;

fn read(bytes: &[u8]) -> Result<Rows, Error> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let table = Table::open(file.path(), &["name"])?;
    let header = table.header().clone();
    let is_verbatim = table.is_verbatim();
    let parse = |row: Row<'_>| {
        assert!(!is_verbatim || bytes[row.offset as usize..].starts_with(row.bytes));
        let texts = |fields: Vec<&[u8]>| fields.iter().map(|f| text(f).into_owned()).collect();
        (row.line, row.split(&header).map(texts))
    };
    Ok(table.map_chunks(|chunk| chunk.rows().map(parse).collect::<Rows>())?.concat())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

fn sound(line: u64, fields: &[&str]) -> (u64, Result<Vec<String>, Damage>) {
    (line, Ok(fields.iter().map(|&field| field.to_owned()).collect()))
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "Name,n\n\"f(a, b)\",1\nnull,2\n";
    let utf16 = "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes);
    let saved: [Vec<u8>; 10] = [
        clean.into(),
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.trim_end().into(),
        "sep=;\nNAME;N;\n\n\"f(a, b)\";1;\n;;\nnull;2;\n".into(),
        "A title\n\nname\tn\nf(a, b)\t1\nname\tn\nnull\t2\n".into(),
        "name , n\n \"f(a, b)\" , 1\n null , 2\n".into(),
        utf16.collect(),
        gzip(clean.as_bytes()),
    ];
    for bytes in saved {
        let rows: Vec<_> = read(&bytes).unwrap().into_iter().map(|row| row.1.unwrap()).collect();
        assert_eq!(rows, [["f(a, b)", "1"], ["null", "2"]], "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_cut_row_spoils_only_itself() {
    let rows = read(b"n,name,m\n1,\"f(a\n2,g,2\n3,\"h(a)\",3\n4,i\n5,j,5,5\n6,\"k\nl\",6\n7,\"m");
    let expected = [
        (2, Err(Damage::OpenQuote)),
        sound(3, &["2", "g", "2"]),
        sound(4, &["3", "h(a)", "3"]),
        (5, Err(Damage::TooFewFields(2, 3))),
        (6, Err(Damage::TooManyFields(3))),
        sound(7, &["6", "k\nl", "6"]),
        (9, Err(Damage::OpenQuote)),
    ];
    assert_eq!(rows.unwrap(), expected);
}

#[test]
fn a_file_that_is_no_table_or_past_a_limit_is_refused() {
    let problem = |bytes: &[u8]| read(bytes).unwrap_err().problem.to_string();
    assert!(problem(b" \n\n").contains("empty"));
    assert!(problem(b"a,b\n1,2\n").contains("a name column"));
    assert!(problem(format!("name{}", ",a".repeat(MAX_COLUMNS)).as_bytes()).contains("65536"));
    let long = "x".repeat(error::MAX_ROW_BYTES + 1);
    assert!(problem(long.as_bytes()).contains("line 1 is longer than 4 MiB"));
    assert!(problem(format!("name\na\n{long}\n").as_bytes()).contains("line 3 is longer"));
    let packed = gzip(b"name\na\nb\n");
    assert!(problem(&packed[..packed.len() - 9]).contains("cut or corrupt"));
    let bomb = gzip(&[&b"name\n"[..], &[b'\n'; 2 << 20]].concat());
    assert!(problem(&bomb).contains("200 times its size"));
}

#[test]
fn a_comma_is_a_decimal_mark_only_where_it_can_be_nothing_else() {
    assert_eq!(number(b"1638,4", b';'), Some(1638.4));
    assert_eq!([number(b"1,5E3", b';'), number(b"-0,125", b';')], [Some(1500.0), Some(-0.125)]);
    assert_eq!(number(b"-123,456", b';'), None);
    assert_eq!([number(b"1,234", b';'), number(b"1.234", b';')], [None, None]);
    assert_eq!([number(b"0,234", b';'), number(b"1.234", b',')], [Some(0.234), Some(1.234)]);
    assert_eq!(number(b"\"1,5\"", b','), None);
    for text in ["nan", "inf", "1e999", "", "12abc", "0x10"] {
        assert_eq!(number(text.as_bytes(), b','), None, "{text}");
    }
    assert_eq!(integer(b"\"13386742234691895\""), Some(13_386_742_234_691_895));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn rows_and_lines_agree_with_the_csv_crate(
        rows in vec(vec("([a-c,;\"\n é]{0,40}[a-c])?[a-c]?", 3), 0..12),
        delimiter in prop::sample::select(&b",;\t|"[..]),
        quote_all: bool,
        crlf: bool,
    ) {
        let mut writer = csv::WriterBuilder::new();
        writer.delimiter(delimiter);
        writer.quote_style(if quote_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary });
        writer.terminator(if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') });
        let mut writer = writer.from_writer(Vec::new());
        writer.write_record(["x", "name", "y"]).unwrap();
        for row in &rows {
            writer.write_record(row.iter().map(|field| field.trim())).unwrap();
        }
        let bytes = writer.into_inner().unwrap();

        let mut oracle = csv::ReaderBuilder::new().delimiter(delimiter).from_reader(&bytes[..]);
        let mut expected = Vec::new();
        let mut line = 2;
        for record in oracle.records().map(Result::unwrap) {
            if !record.as_slice().is_empty() {
                expected.push(sound(line, &Vec::from_iter(&record)));
            }
            line += 1 + record.as_slice().matches('\n').count() as u64;
        }
        prop_assert_eq!(read(&bytes).unwrap(), expected);
    }

    #[test]
    fn any_bytes_give_rows_in_order_or_an_error(body in "[a,\"\r\n \u{0}é]{0,400}") {
        let rows = read(format!("name,b\n{body}").as_bytes()).unwrap();
        prop_assert!(rows.is_sorted_by(|a, b| a.0 < b.0));
    }

    #[test]
    fn passing_over_fields_lands_where_taking_them_would(
        fields in vec(prop_oneof![60 => "[0-9]{0,9}", 1 => "\"[,a]{0,200}\"", 1 => "a\"b"], 1..300),
        skipped in 0..310usize,
    ) {
        let row = fields.join(",");
        let found = Fields::new(row.as_bytes(), b',').nth(skipped);
        prop_assert_eq!(found, fields.get(skipped).map(|field| field.as_bytes()));
    }

    #[test]
    fn the_quick_integer_parser_agrees_with_the_standard_one(
        fields in vec(prop_oneof!["[0-9]{0,20}(\\.0)?", "[-0-9./:e ]{0,10}"], 1..60),
    ) {
        let row = fields.join(",") + &",".repeat(20);
        let mut walker = Fields::new(row.as_bytes(), b',');
        for field in &fields {
            let mut value = [0.0];
            match (walker.take_integers(&mut value) == 1).then_some(value[0]) {
                Some(value) => prop_assert_eq!(Ok(value), field.parse()),
                None => {
                    prop_assert!(field.len() > 15 || !field.bytes().all(|b| b.is_ascii_digit()) || field.is_empty());
                    prop_assert_eq!(walker.next(), Some(field.as_bytes()));
                }
            }
        }
    }
}
