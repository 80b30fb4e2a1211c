//! The part of Python's C interface that gable uses. None of it runs code that is written in Python,
//! which `torch.compile` would try to compile.

use std::collections::VecDeque;
use std::ffi::{CStr, CString, c_char, c_int, c_long};
use std::ptr::null_mut;

use gable_cpython::{Interpreter, Memory};

use crate::host::{c_text, guard};
use crate::loader;

/// How many modules are searched for one that their holder has called.
const MOST_SEARCHED: usize = 100_000;
/// Where an object has its type, and a type its name.
const TYPE: u64 = 8;
const TYPE_NAME: u64 = 24;
const METH_VARARGS: c_int = 1;

/// The address of a `PyObject`.
pub type Object = u64;

pub type Method = extern "C" fn(Object, Object) -> Object;

/// A `PyMethodDef`.
#[repr(C)]
struct MethodDefinition {
    name: *const c_char,
    method: Method,
    flags: c_int,
    documentation: *const c_char,
}

/// The memory of this process. It is only given the frames of the calling thread, which stand still.
pub struct OwnMemory;

impl Memory for OwnMemory {
    #[inline]
    fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        // SAFETY: what those frames refer to lasts as long as they do.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, bytes.len()) };
        Some(())
    }
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)+) => {
        #[expect(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
        }

        impl Functions {
            fn find() -> Option<Self> {
                Some(Self {
                    $($name: {
                        let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                        // SAFETY: the types are those of Python's headers.
                        unsafe { loader::function(null_mut(), name.ok()?)? }
                    },)+
                })
            }
        }
    };
}

functions! {
    Py_IsInitialized() -> c_int;
    Py_DecRef(Object);
    Py_BuildValue(*const c_char) -> Object;
    PyGILState_GetThisThreadState() -> u64;
    PyGILState_Check() -> c_int;
    PyGILState_Ensure() -> c_int;
    PyGILState_Release(c_int);
    PyErr_Fetch(&mut Object, &mut Object, &mut Object);
    PyErr_Restore(Object, Object, Object);
    PyObject_GenericGetDict(Object, usize) -> Object;
    PyObject_GetAttrString(Object, *const c_char) -> Object;
    PyDict_GetItemString(Object, *const c_char) -> Object;
    PyDict_Next(Object, &mut isize, &mut Object, &mut Object) -> c_int;
    PyUnicode_AsUTF8(Object) -> *const c_char;
    PyLong_AsLong(Object) -> c_long;
    PyList_GetItem(Object, isize) -> Object;
    PyTuple_GetItem(Object, isize) -> Object;
    PyModule_GetDict(Object) -> Object;
    PyImport_GetModuleDict() -> Object;
    PyImport_ImportModule(*const c_char) -> Object;
    PyCFunction_NewEx(*const MethodDefinition, Object, Object) -> Object;
    PyList_Append(Object, Object) -> c_int;
}

impl Functions {
    /// That of a string, and nothing for any other object. The caller holds the GIL.
    unsafe fn text(&self, object: Object) -> String {
        // SAFETY: Python checks the type, and gives null for another.
        String::from_utf8_lossy(unsafe { c_text((self.PyUnicode_AsUTF8)(object)) }).into_owned()
    }
}

fn known(object: Object) -> Option<Object> {
    (object != 0).then_some(object)
}

/// Does `work` on a new thread that holds the GIL, and waits for it. A Python that is ending unwinds
/// such a thread, which one of Rust's own would not survive.
pub fn on_thread_with_gil(work: &(dyn Fn() + Sync)) {
    struct Task<'a> {
        ensure: extern "C-unwind" fn() -> c_int,
        release: extern "C-unwind" fn(c_int),
        work: &'a (dyn Fn() + Sync),
    }
    type Start = extern "C-unwind" fn(&Task<'_>) -> usize;
    extern "C-unwind" fn start(task: &Task<'_>) -> usize {
        let gil = (task.ensure)();
        guard((), task.work);
        (task.release)(gil);
        0
    }
    let run = || {
        let everywhere = null_mut();
        // SAFETY: the types are those of the headers, and the task outlives the thread.
        unsafe {
            let is_running: extern "C" fn() -> c_int =
                loader::function(everywhere, c"Py_IsInitialized")?;
            let create: extern "C" fn(&mut usize, usize, Start, &Task<'_>) -> c_int =
                loader::function(everywhere, c"pthread_create")?;
            let join: extern "C" fn(usize, usize) -> c_int =
                loader::function(everywhere, c"pthread_join")?;
            let ensure = loader::function(everywhere, c"PyGILState_Ensure")?;
            let release = loader::function(everywhere, c"PyGILState_Release")?;
            let task = Task { ensure, release, work };
            let mut thread = 0;
            (is_running() != 0 && create(&mut thread, 0, start, &task) == 0)
                .then(|| join(thread, 0))
        }
    };
    run();
}

pub struct Python {
    pub interpreter: Interpreter,
    functions: Functions,
}

impl Python {
    /// None for a release whose frames cannot be read, of which the sampler tells.
    pub fn find() -> Option<Self> {
        let address_of = |name: &CStr| loader::symbol(null_mut(), name).map(|it| it as u64);
        let interpreter = Interpreter::find(&OwnMemory, address_of)?.ok()?;
        Some(Self { interpreter, functions: Functions::find()? })
    }

    /// That of the calling thread, unless it has none or Python is ending.
    pub fn thread_state(&self) -> Option<u64> {
        let api = &self.functions;
        // SAFETY: neither needs the GIL.
        let state = unsafe {
            ((api.Py_IsInitialized)() != 0).then(|| (api.PyGILState_GetThisThreadState)())
        };
        state.filter(|&state| state != 0)
    }

    /// Whether the calling thread has the GIL, and so need not wait for it.
    pub fn has_gil(&self) -> bool {
        // SAFETY: any thread may ask.
        unsafe { (self.functions.PyGILState_Check)() != 0 }
    }

    /// Does `work` with the GIL, and leaves no exception but one that was under way.
    fn with_gil<T>(&self, work: impl FnOnce(&Functions) -> T) -> T {
        let api = &self.functions;
        let [mut kind, mut value, mut traceback] = [0; 3];
        // SAFETY: the calls are paired as Python's manual says.
        unsafe {
            let gil = (api.PyGILState_Ensure)();
            (api.PyErr_Fetch)(&mut kind, &mut value, &mut traceback);
            let result = work(api);
            (api.PyErr_Restore)(kind, value, traceback);
            (api.PyGILState_Release)(gil);
            result
        }
    }

    /// The path from an `nn.Module` to one that it holds, such as `blocks.3`.
    pub fn path_between(&self, holder: Object, module: Object) -> Option<String> {
        // SAFETY: the thread's frames keep both alive, and with the GIL nothing changes the tree.
        self.with_gil(|api| unsafe {
            let mut queue = VecDeque::from([(holder, String::new())]);
            for _ in 0..MOST_SEARCHED {
                let (parent, path) = queue.pop_front()?;
                // Only a module has a dictionary for certain, and a child may be `None`.
                let attributes = (api.PyObject_GenericGetDict)(parent, 0);
                if attributes == 0 {
                    (api.PyErr_Restore)(0, 0, 0);
                    continue;
                }
                let children = (api.PyDict_GetItemString)(attributes, c"_modules".as_ptr());
                (api.Py_DecRef)(attributes);
                let mut position = 0;
                let [mut name, mut child] = [0; 2];
                while children != 0
                    && (api.PyDict_Next)(children, &mut position, &mut name, &mut child) != 0
                {
                    let name = api.text(name);
                    if child == module {
                        return Some(path + &name);
                    }
                    queue.push_back((child, format!("{path}{name}.")));
                }
            }
            None
        })
    }

    /// What `PyCodeCache.linemaps` has for a generated file: where each stretch begins, and its traceback.
    pub fn inductor_tracebacks(&self, file: &str) -> Option<Vec<(u32, String)>> {
        let file = CString::new(file).ok()?;
        // SAFETY: each object is checked, each function checks its type, and with the GIL none goes.
        self.with_gil(|api| unsafe {
            let item = |of, key: &CStr| known((api.PyDict_GetItemString)(of, key.as_ptr()));
            let module = item((api.PyImport_GetModuleDict)(), c"torch._inductor.codecache")?;
            let class = item(known((api.PyModule_GetDict)(module))?, c"PyCodeCache")?;
            let maps = known((api.PyObject_GetAttrString)(class, c"linemaps".as_ptr()))?;
            (api.Py_DecRef)(maps);
            let columns = item(maps, &file)?;
            let lines = known((api.PyList_GetItem)(columns, 0))?;
            let tracebacks = known((api.PyList_GetItem)(columns, 1))?;
            let stretch = |place| {
                let line = (api.PyLong_AsLong)(known((api.PyTuple_GetItem)(lines, place))?);
                let traceback = api.text(known((api.PyTuple_GetItem)(tracebacks, place))?);
                Some((line.try_into().ok()?, traceback))
            };
            Some((0..).map_while(stretch).collect())
        })
    }

    /// The files of `sys.modules`.
    pub fn imported_files(&self) -> Vec<String> {
        // SAFETY: likewise.
        self.with_gil(|api| unsafe {
            let modules = (api.PyImport_GetModuleDict)();
            let mut position = 0;
            let [mut name, mut module] = [0; 2];
            let mut files = Vec::new();
            while (api.PyDict_Next)(modules, &mut position, &mut name, &mut module) != 0 {
                let variables = known((api.PyModule_GetDict)(module));
                let file = |it| known((api.PyDict_GetItemString)(it, c"__file__".as_ptr()));
                files.extend(variables.and_then(file).map(|file| api.text(file)));
            }
            files
        })
    }

    /// Adds a function to `gc.callbacks`.
    pub fn add_to_collector(&self, method: Method) {
        let name = c"gable".as_ptr();
        let definition =
            MethodDefinition { name, method, flags: METH_VARARGS, documentation: name };
        let definition = Box::leak(Box::new(definition));
        // SAFETY: each object is checked, and stays for good.
        self.with_gil(|api| unsafe {
            let collector = known((api.PyImport_ImportModule)(c"gc".as_ptr()))?;
            let callbacks = known((api.PyObject_GetAttrString)(collector, c"callbacks".as_ptr()))?;
            Some((api.PyList_Append)(callbacks, known((api.PyCFunction_NewEx)(definition, 0, 0))?))
        });
    }

    /// For such a function: whether it is told of a collection's start, and the `None` to return.
    pub fn answer_collector(&self, arguments: Object) -> (bool, Object) {
        let api = &self.functions;
        // SAFETY: Python holds the GIL, and passes the phase first.
        unsafe {
            let phase = c_text((api.PyUnicode_AsUTF8)((api.PyTuple_GetItem)(arguments, 0)));
            (phase == b"start", (api.Py_BuildValue)(c"".as_ptr()))
        }
    }
}

/// The address of the type of an object that the calling thread's frames hold.
pub fn type_of(object: Object) -> Option<Object> {
    OwnMemory.word(object, TYPE)
}

/// The name of such a type.
pub fn type_name(class: Object) -> Option<String> {
    // SAFETY: a type has a name.
    let name = unsafe { c_text(OwnMemory.word(class, TYPE_NAME)? as *const c_char) };
    Some(String::from_utf8_lossy(name).into_owned())
}
