//! What must hold between any source and any target, under any capture.

pub mod edits;
pub mod faults;
pub mod recorded;
pub mod safeguards;
pub mod steps;
pub mod strict;

/// Declares a module of tests for one pair of [`Factory`](crate::Factory)s and one capture method. An attribute
/// after it goes on every test. A target with strict types has more, under `strict`.
///
/// ```text
/// conformance!(geopackage_by_trigger, GeoPackage::boxed, GeoPackage::boxed, trigger);
/// conformance!(strict strict_postgres, Postgres::boxed);
/// ```
#[macro_export]
macro_rules! conformance {
    ($name:ident, $source:expr, $target:expr, $capture:ident $(, #[$attribute:meta])?) => {
        mod $name {
            use super::*;

            const PAIRING: $crate::Pairing = $crate::Pairing {
                binary: env!("CARGO_BIN_EXE_datumsync"),
                source: $source,
                target: $target,
                capture: stringify!($capture),
            };

            $crate::conformance!(@tests [$(#[$attribute])?] edits:
                random_histories_end_like_a_fresh_copy
                unique_values_pass_along_a_chain_in_any_order
                upsert_never_deletes
                upsert_keeps_a_dropped_column
                a_new_column_is_carried_over_and_a_dropped_one_stops
                a_declared_key_matches_rows_exactly
                a_watch_follows_writers_from_before_the_first_copy
                a_transaction_over_two_tables_arrives_whole
            );
            $crate::conformance!(@tests [$(#[$attribute])?] faults:
                a_kill_at_any_moment_leaves_the_old_or_the_new_window
                runs_at_once_end_exact
                a_dropped_or_emptied_target_table_is_copied_afresh
                verify_finds_edits_by_hand_and_repairs_them
                a_faulty_row_stops_the_run_or_is_rejected_until_it_is_fixed
            );
            $crate::conformance!(@tests [$(#[$attribute])?] safeguards:
                changed_parameters_demand_a_recopy
                a_table_of_another_maker_is_refused_replaced_or_adopted
                the_source_and_another_pipelines_target_are_refused
                a_table_that_vanishes_from_the_source_stops_the_run
                a_mass_change_stops_wherever_deletes_are_inferred
            );
            $crate::conformance!(@tests [$(#[$attribute])?] steps:
                rows_leave_and_enter_a_filter_and_their_columns_are_computed
            );
            $crate::conformance!(@only [$(#[$attribute])?] $capture);
        }
    };
    (strict $name:ident, $target:expr) => {
        mod $name {
            use super::*;

            const PAIRING: $crate::Pairing = $crate::Pairing {
                binary: env!("CARGO_BIN_EXE_datumsync"),
                source: $crate::GeoPackage::boxed,
                target: $target,
                capture: "diff",
            };

            $crate::conformance!(@tests [] strict:
                a_key_that_the_target_respells_still_finds_its_row
                check_finds_the_values_that_a_new_or_an_adopted_table_would_refuse
            );
        }
    };
    (@only $attributes:tt full) => {};
    (@only $attributes:tt diff) => {
        $crate::conformance!(@tests $attributes edits: only_the_changes_are_listed_and_written);
    };
    (@only $attributes:tt $recorded:ident) => {
        $crate::conformance!(@only $attributes diff);
        $crate::conformance!(@tests $attributes recorded:
            subscribers_consume_independently
            a_dropped_subscriber_must_copy_afresh
            a_change_of_capture_loses_nothing
        );
    };
    (@tests $attributes:tt $module:ident: $($test:ident)*) => {
        $($crate::conformance!(@test $attributes $module $test);)*
    };
    (@test [$($attribute:tt)*] $module:ident $test:ident) => {
        #[test]
        $($attribute)*
        fn $test() {
            $crate::conformance::$module::$test(PAIRING);
        }
    };
}
