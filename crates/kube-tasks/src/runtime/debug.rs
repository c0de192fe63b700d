/// Implements `Debug` with chosen fields, for a type that also holds closures, clients or secrets.
macro_rules! debug_fields {
    (
        $name:ident $(<$($param:tt $(: $bound:ident)?),+>)?,
        |$this:pat_param| { $($field:ident: $value:expr),* $(,)? } $(where $($clause:tt)+)?
    ) => {
        impl $(<$($param $(: $bound)?),+>)? std::fmt::Debug for $name $(<$($param),+>)?
        $(where $($clause)+)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $this = self;
                f.debug_struct(stringify!($name))
                    $(.field(stringify!($field), &$value))*
                    .finish_non_exhaustive()
            }
        }
    };
}

pub(crate) use debug_fields;
