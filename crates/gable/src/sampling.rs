//! How call stacks, memory use and sensors are sampled during a trace.

pub use gable_collect::sampling::{
    Clock, GpuSensor, MAX_FREQUENCY, MIN_FREQUENCY, Method, OVERFLOW_EVENTS, Overflow, Sensors,
    Settings,
};
