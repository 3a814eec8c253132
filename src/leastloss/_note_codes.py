"""The code of every note, one for each cause. `docs/notes.md` explains them.

Programs and model files hold these, so a released code is never renamed or given a new meaning.
"""

from typing import Literal

Code = Literal[
    # Reading a file
    "encoding_guessed", "sheet_chosen", "merged_cells", "merged_cells_unread", "title_skipped",
    "footer_skipped", "header_like_values", "short_rows", "repeated_name", "units_row_skipped",
    "totals_skipped", "totals_kept", "empty_rows_skipped", "repeated_header_skipped",
    "value_labels_unused", "more_in_parts", "spaces_as_separator", "cell_formats_unread",
    "order_unread",
    # Reading a column
    "merged_spellings", "placeholders", "marker_among_categories", "spreadsheet_errors",
    "thousands_separator", "percentages", "durations", "two_digit_years", "numbers_as_dates",
    "precision_lost", "numbers_with_unit", "codes_as_categories", "text_as_categories",
    "empty_bands", "times_of_day", "codes_merged",
    # Rows and columns that were left out
    "missing_target", "zero_weight", "zero_copies", "zero_exposure", "rows_left_out",
    "identifier_left_out", "predictions_left_out",
    # Cautions on the table
    "possible_leak", "row_number", "rare_class", "rare_values", "one_class", "absent_class",
    "target_like_counts", "weights_like_counts", "repeated_records", "conflicting_rows",
    "offset_scale", "looks_like_survival", "short_follow_up", "few_events",
    "proxy_features", "event_like_censoring",
    # The fit
    "majority_class_only", "separation", "more_coefficients_than_rows", "redundant_terms",
    "aliased_terms", "lost_to_rounding", "levels_pooled", "flat_by_direction",
    "learning_rate_too_large", "unused_cuts", "small_bin", "zero_rate_leaves", "tree_size_limit",
    "formula_undefined", "formula_relative_hazard", "fit_stopped", "standard_errors_stopped",
    "fixed_sets_scale", "fixed_in_pair", "no_credibility", "weak_prior", "hazards_not_proportional",
    # Choosing and cross-validating
    "candidate_left_out", "decisions_from_log_loss", "too_few_rows_to_hold_out",
    "too_few_rows_to_choose", "no_choice_in_parts", "choice_stopped", "folds_stopped",
    "bins_from_outcomes",
    "folds_skipped", "folds_sampled", "unstable_linear_rule", "probabilities_tied",
    "cutoff_from_held_out", "held_out_without_cutoff", "cutoff_differs_in_folds",
    # Refitting on resamples
    "no_procedure", "refits_failed", "refits_skipped", "refits_stopped",
    # Using a model
    "unseen_values", "unseen_class", "no_target", "no_weights_column", "rows_flagged",
    "output_renamed", "columns_not_covered", "severity_unweighted", "risk_unknown",
    "horizon_not_reached", "more_missing",
    # Networks
    "unseen_parent_combination", "bif_renamed",
    # From a model file of format 1 or 2
    "unclassified",
]  # fmt: skip
