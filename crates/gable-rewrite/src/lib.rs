//! Inserts code into the functions of x86-64 programs and libraries.
//!
//! A function is copied, with the new code woven in, and a jump to the copy replaces its first
//! bytes. The rest of the original stays, so whatever the analysis misses runs as it always did.
//! No return address is touched, and each copy has unwind and exception tables of its own.
//!
//! 1. [`CodeFile::new`] finds the [`Function`]s of a file, from unwind tables and symbols.
//! 2. [`Graph::new`] gives one's [`Block`]s, and from those its [`Liveness`] and its [`Loops`].
//! 3. [`relocate`] copies it, and asks the caller for the [`Snippet`] to put at each [`Site`].
//! 4. [`link`] joins the copies, and the caller's writable data, into a [`Patch`].
//! 5. [`Patch::rewritten_file`] applies that to the file. [`Patch::add_on`] gives instead a file
//!    that the runtime applies to a process; `gable_collect::patching` serves those.
//!
//! Steps 2 and 3 take one function each, and may run on every core. A function that cannot be
//! moved safely gives a [`Skip`], and a file that cannot be changed at all a [`Refusal`].
//!
//! To patch a few functions of a large file while it runs, take step 1 with an [`Outline`], and
//! enter the copies by [`doors`].
//!
//! ```no_run
//! # use gable_rewrite::*;
//! # let binary = gable_binary::Binary::open("a.out".as_ref()).unwrap();
//! // Counts, in the first word of the data, the blocks that are run.
//! let file = CodeFile::new(&binary, Applier::File)?;
//! let copies = file.functions().iter().filter_map(|function| {
//!     let graph = Graph::new(&file, function).ok()?;
//!     let liveness = Liveness::new(&graph);
//!     let insert = |site, code: &mut Snippet| {
//!         if let Site::Block(block) = site {
//!             code.keeping_flags(liveness.at(block).flags(), |code| {
//!                 code.with_data(&[0x48, 0xff, 0x05], 0, &[]); // inc qword [data]
//!             });
//!         }
//!     };
//!     relocate(&graph, insert).ok()
//! });
//! let patch = link(&file, copies.collect(), vec![0; 8], Entries::Jumps)?;
//! let rewritten = patch.rewritten_file(&file)?;
//! # Ok::<(), Refusal>(())
//! ```

mod buffer;
mod discovery;
mod doors;
mod entries;
mod error;
mod graph;
mod image;
mod link;
mod outline;
mod output;
mod relocate;
mod survey;
mod unwind;

pub use discovery::{Applier, CodeFile, Function};
pub use doors::doors;
pub use entries::Entries;
pub use error::{Refusal, Skip};
pub use graph::{Block, BlockId, Ending, Graph, Live, Liveness, Loops};
pub use iced_x86;
pub use image::{check, patch_data};
pub use link::{Patch, link};
pub use outline::Outline;
pub use relocate::{Relocated, Site, Snippet, relocate};
