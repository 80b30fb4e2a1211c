//! Every format gives back what was written to it, and what is whole of a file that is not.

use std::fs;
use std::path::{Path, PathBuf};

use gable_model::timeline::*;
use gable_model::{Warning, WarningKind};
use proptest::prelude::*;
use proptest::sample::select;
use tempfile::TempDir;

use super::*;

const READABLE: [Format; 3] = [Format::Json, Format::Rocpd, Format::Csv];

/// The raw material of an event: what it is, a name, a start, a duration and numbers to draw on.
type Seed = (u8, usize, u64, u64, [u8; 4]);

fn activity(
    process: &mut Process,
    (what, name, .., [a, b, c, d]): Seed,
    names: &[String],
    id: u64,
) -> Activity {
    let name = process.strings.intern(&names[name % names.len()]);
    let gpu = AgentId(1 + u32::from(a % 2));
    let graph = GraphNode::new((b % 3).into(), c.into());
    let placement = Placement { agent: gpu, queue: 0, stream: (d % 3).into(), graph };
    let size = (c % 4 != 0).then_some(u32::from(c) << 20);
    match what {
        0 | 1 => Activity::Kernel(Kernel {
            context: None,
            calls: 1,
            is_example: false,
            symbol: process.add_symbol(Symbol { vector_registers: size, ..Symbol::named(name) }),
            label: None,
            placement: Placement { queue: a.into(), ..placement },
            dispatch: id,
            shape: Shape::new([u64::from(b) << 33, 2, 3], [64, 1, 2]),
            shared_bytes: size,
            scratch_bytes: Some(0),
        }),
        2 => {
            let (direction, source, destination) = [
                (Direction::HostToDevice, AgentId(0), gpu),
                (Direction::DeviceToHost, gpu, AgentId(0)),
                (Direction::Fill, gpu, gpu),
            ][usize::from(d % 3)];
            let host_memory =
                [None, Some(HostMemory::Pinned), Some(HostMemory::Pageable)][usize::from(a % 3)];
            let bytes = size.map(u64::from);
            Activity::Transfer(Transfer {
                direction,
                placement,
                source,
                destination,
                bytes,
                host_memory,
            })
        }
        3 => Activity::Allocation(Allocation {
            kind: [AllocationKind::Allocate, AllocationKind::Free][usize::from(a % 2)],
            level: [MemoryLevel::Real, MemoryLevel::Virtual][usize::from(b % 2)],
            agent: (d % 2 == 0).then_some(gpu),
            address: size.map(|size| u64::MAX - u64::from(size)),
            bytes: size.map(u64::from),
        }),
        4 => {
            let other = Api::Other(process.strings.intern("MY_API"));
            let apis =
                [Api::HipRuntime, Api::CudaDriver, Api::Rccl, Api::Mpi, Api::MarkerControl, other];
            let api = apis[usize::from(a) % apis.len()];
            let bytes = size.map(u64::from).filter(|_| api == Api::Mpi);
            Activity::Call(Call {
                api,
                name,
                bytes,
                peer: bytes.and((b % 2 == 0).then_some(c.into())),
            })
        }
        5 => {
            use RegionKind::*;
            let kinds = [NestedRange, FreeRange, Mark, Kokkos, OpenMp, Function, Loop];
            Activity::Region(Region { kind: kinds[usize::from(a) % kinds.len()], name })
        }
        _ => Activity::GraphLaunch(GraphLaunch {
            executable: graph.map(|node| node.executable),
            agent: (d % 2 == 0).then_some(gpu),
            kernels: c.into(),
        }),
    }
}

fn program(pid: u32, names: &[String], seeds: &[Seed]) -> Loaded {
    let command = vec!["./my app".to_owned(), names[0].clone()];
    let identity = Identity {
        pid,
        parent_pid: Some(1),
        rank: Some(pid),
        job_size: Some(9),
        epoch_ns: Some(1 << 60),
        hostname: "node".into(),
        command,
    };
    let mut process = Process { lost_records: 3, start_ns: Some(5), ..Process::new(identity) };
    let properties = [("cu_count", 132), ("grid_max_dim_y", 65_535), ("hive_id", u64::MAX)];
    let properties = properties.map(|(name, value)| (name.to_owned(), value)).into();
    process.agents.insert(
        AgentId(1),
        Agent { node: 4, product: names[0].clone(), properties, ..Agent::default() },
    );
    process.failure = Some("exited with status 3".to_owned());
    process.thread_names.insert(pid, "main".to_owned());
    process.warnings.push(Warning::new(WarningKind::MissingData, "from the recorder"));
    let event = |(correlation, seed): (u64, &Seed)| {
        let activity = activity(&mut process, *seed, names, correlation);
        let (_, _, start_ns, duration_ns, _) = *seed;
        let is_mark = matches!(activity, Activity::Region(Region { kind: RegionKind::Mark, .. }));
        let end_ns = start_ns + if is_mark { 0 } else { duration_ns };
        Event { start_ns, end_ns, thread: pid, correlation, activity }
    };
    let events = (1..).zip(seeds).map(event).collect();
    Loaded { process, events }
}

fn programs(events: std::ops::Range<usize>) -> impl Strategy<Value = Loaded> {
    let names = prop::collection::vec("(a|é|界|\"|,|;|\n|\r\n| |'|=|-|\\\\|<T>){0,6}", 1..5);
    let seed = (0..7u8, 0..5usize, (1u64 << 55)..(1 << 55) + 50, 1..20u64, any::<[u8; 4]>());
    (names, prop::collection::vec(seed, events))
        .prop_map(|(names, seeds)| program(77, &names, &seeds))
}

/// The events as text, with names in place of ids, and without what `format` does not keep.
fn contents(trace: &Loaded, format: Format) -> Vec<String> {
    let process = &trace.process;
    let no_name = Strings::default().intern("");
    let no_symbol = Process::default().add_symbol(Symbol::named(no_name));
    let describe = |&(mut event): &Event| {
        let mut text = [
            vocabulary::domain(&process.strings, &event.activity),
            vocabulary::event_name(process, &event.activity),
        ]
        .join(" ");
        match &mut event.activity {
            Activity::Kernel(kernel) | Activity::Counter(Counter { kernel, .. }) => {
                text += &format!("{:?}", process.symbol(kernel.symbol).vector_registers);
                kernel.symbol = no_symbol;
                kernel.label = None;
            }
            Activity::Call(call) => *call = Call { api: Api::Mpi, name: no_name, ..*call },
            Activity::Region(region) => {
                region.name = no_name;
                if format == Format::Csv && region.kind.is_marker() {
                    region.kind = RegionKind::Mark;
                }
            }
            Activity::Allocation(_) if format == Format::Csv => event.thread = 0,
            _ => {}
        }
        if let Activity::Counter(counter) = &mut event.activity {
            counter.name = no_name;
        }
        format!("{text} {event:?}")
    };
    let mut lines: Vec<_> = trace.events.iter().map(describe).collect();
    lines.sort();
    lines
}

fn written(traces: &[&Loaded], format: Format) -> (TempDir, Vec<PathBuf>) {
    let directory = TempDir::new().unwrap();
    let options = WriteOptions {
        formats: vec![format],
        csv_layout: CsvLayout::Converted,
        ..WriteOptions::default()
    };
    let sources: Vec<&dyn Source> = traces.iter().map(|&trace| trace as _).collect();
    let files = write(&sources, &directory.path().join("out"), &options).unwrap().files;
    (directory, files)
}

fn read(path: &Path) -> Result<Vec<Loaded>, gable_model::ScanError> {
    Trace::open(&[path])?.sources.iter().map(|source| Loaded::read(source.as_ref())).collect()
}

fn many_kernels() -> Loaded {
    let seeds: Vec<Seed> = (0..3000).map(|at| (0, 0, 1000 + at, 5, [1; 4])).collect();
    let mut trace = program(77, &["k".to_owned()], &seeds);
    trace.process.symbols.truncate(1);
    let Activity::Kernel(Kernel { symbol, .. }) = trace.events[0].activity else { panic!() };
    for event in &mut trace.events {
        if let Activity::Kernel(kernel) = &mut event.activity {
            kernel.symbol = symbol;
        }
    }
    trace
}

proptest! {
    #![proptest_config(gable_testkit::seeded(40))]

    #[test]
    fn events_and_names_come_back_from_every_format(trace in programs(1..40)) {
        for format in READABLE {
            let [back] = &read(written(&[&trace], format).0.path()).unwrap()[..] else { panic!("{format:?}") };
            prop_assert_eq!(contents(back, format), contents(&trace, format), "{:?}", format);
            let was = &trace.process;
            let is = &back.process;
            prop_assert_eq!((&is.agents, is.lost_records, is.identity.pid), (&was.agents, 3, 77));
            if format != Format::Csv {
                prop_assert_eq!((&is.identity, &is.thread_names), (&was.identity, &was.thread_names));
                prop_assert_eq!((&is.warnings, is.start_ns), (&was.warnings, was.start_ns));
            }
        }
    }

    #[test]
    fn damage_anywhere_is_survived(
        trace in programs(20..40),
        format in select(&READABLE[..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), select(&b"\0\xff\",\n-9{]"[..])), 1..30),
    ) {
        let (directory, files) = written(&[&trace], format);
        for file in files {
            let mut bytes = fs::read(&file).unwrap();
            edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            fs::write(file, bytes).unwrap();
        }
        match read(directory.path()) {
            Ok(back) => prop_assert!(back.iter().flat_map(|at| &at.events).all(|at| at.start_ns <= at.end_ns)),
            Err(error) => prop_assert!(error.to_string().contains(directory.path().to_str().unwrap()), "{error}"),
        }
    }
}

#[test]
fn a_cut_file_is_named_and_keeps_its_whole_records() {
    let trace = many_kernels();
    for format in READABLE {
        let (_directory, files) = written(&[&trace], format);
        let file = files.iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
        let bytes = fs::read(file).unwrap();
        let all = contents(&trace, format);
        fs::write(file, &bytes[..bytes.len() * 4 / 5 + 7]).unwrap();
        let back = read(file).unwrap().remove(0);
        let kept = contents(&back, format);
        assert!((1000..3000).contains(&kept.len()), "{format:?} kept {}", kept.len());
        assert!(kept.iter().all(|event| all.binary_search(event).is_ok()), "{format:?}");
        let names_it = |warning: &Warning| warning.message.contains(file.to_str().unwrap());
        assert!(back.process.warnings.iter().any(names_it), "{:?}", back.process.warnings);
    }
}

#[test]
fn processes_that_share_files_come_apart_again() {
    let seeds: Vec<Seed> = (0..7).map(|what| (what, 0, 100, 5, [1; 4])).collect();
    let traces = [7, 8].map(|pid| program(pid, &[format!("name {pid}")], &seeds));
    for format in [Format::Rocpd, Format::Csv] {
        let back = read(written(&[&traces[0], &traces[1]], format).0.path()).unwrap();
        let all = |traces: &[Loaded]| Vec::from_iter(traces.iter().map(|at| contents(at, format)));
        assert_eq!(all(&back), all(&traces));
    }
}

#[test]
fn labels_and_counters_come_back() {
    let mut trace = program(77, &["k".to_owned()], &[(0, 0, 100, 5, [1; 4])]);
    let Activity::Kernel(kernel) = &mut trace.events[0].activity else { panic!() };
    kernel.label = Some(trace.process.strings.intern("step"));
    let counter =
        Counter { kernel: *kernel, name: trace.process.strings.intern("SQ_WAVES"), value: 0.25 };
    trace.events.push(Event { activity: Activity::Counter(counter), ..trace.events[0] });
    for format in [Format::Json, Format::Rocpd] {
        let back = read(written(&[&trace], format).0.path()).unwrap().remove(0);
        assert_eq!(contents(&back, format), contents(&trace, format));
    }
}

#[test]
fn json_with_its_keys_sorted_reads_the_same() {
    let seeds: Vec<Seed> = (0..7).map(|what| (what, 0, 100, 5, [1; 4])).collect();
    let trace = program(77, &["k".to_owned()], &seeds);
    let (_directory, files) = written(&[&trace], Format::Json);
    let mut json: serde_json::Value =
        serde_json::from_slice(&fs::read(&files[0]).unwrap()).unwrap();
    json.sort_all_objects();
    fs::write(&files[0], format!("\u{feff}{json:#}")).unwrap();
    let back = read(&files[0]).unwrap().remove(0);
    assert_eq!(contents(&back, Format::Json), contents(&trace, Format::Json));
    assert_eq!(back.process.warnings, trace.process.warnings);
}

#[test]
fn quotes_that_rocprofv3_did_not_escape_are_part_of_the_name() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("1_marker_api_trace.csv");
    let names = [r#"{"op": "add", "n": 2}"#, r#"say "hi" twice"#];
    let rows = names.map(|name| format!("\"MARKER_CORE_API\",\"{name}\",1,1,1,10,20\n")).concat();
    let header =
        "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp";
    fs::write(&path, format!("{header}\n{rows}")).unwrap();
    let Loaded { process, events } = read(&path).unwrap().remove(0);
    let found = events.iter().map(|event| vocabulary::event_name(&process, &event.activity));
    assert_eq!(found.collect::<Vec<_>>(), names);
}
