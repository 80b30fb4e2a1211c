//! A launch's counters beside its time and its region, in SQL, Parquet and Perfetto.
