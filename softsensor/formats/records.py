"""Every stored record, with its fields. These names are the format of bundles and state folders.

A class takes its place here with `@stored(NAME)`, and may be renamed or moved freely. Any change to
this table, or to what a field means, needs a higher VERSION and a step in `migrations`.
"""

VERSION = 2

_FIELDS = {
    # A bundle
    "bundle": """tags windows outputs memory tail_times tail_values options report aliases
        lab_delay lab_ids""",
    "tags": "each period max_gap peers running",
    "tag": """name offset scale low high max_step frozen_after stale_after rest_low rest_high sparse
        mean spread unexplained memory residual_memory fixed_low fixed_high fixed_frozen_after
        is_grade formula""",
    "windows": "tag near far",
    "samples": "times features values censored keys imputation bias_only",
    "output_model": """name members deviation tuned_through sensitivities drift_variance anchors
        past_errors past_scores past_values state learned_from bounds gain_inputs level_limit
        first_losses spiky structure""",
    "structure": "free bounded grade log_between range sample_window swings",
    "bounded_input": "name features low high is_formula through_formula",
    "model_state": """time weights losses squared_error learned weighed suspects suspect_errors
        domain ar1 centre swing correction agreement level scale tail lowest vouched grades
        fixed_gains""",
    "grades": "known noise spread",
    "grade": "bias variance labs confirmed",
    "correction": """mean covariance shift before changed_at labs_since seen_at confirmed imputed_at
        imputed_memory""",
    "agreement": "close changed error",
    "member": "name linear layer transform prior mixing clips",
    "layer": "columns scales centres widths kernel whitener mixing",
    "transform": "offset scale foot knee low high",
    "prior": "variance rate noise forgetting bounds",
    "gain_bounds": "terms matrix limits inside",
    "joint_weights": "sizes mean triangles unbounded",
    "domain": "low high columns moments",
    "ar1": "error score squares products",
    # What a sensor has learned
    "learning": """bundle layouts channels version last_version versions frozen last_key next_update
        final_through""",
    "version": "number bundle",
    "layout": "tags offsets scales outputs",
    "channel": "live earlier drift cycle matched retired served_from unconfirmed_from withheld",
    "checkpointed_model": """name checkpoints changed_from held errors short_history old_base_labs
        rests_on""",
    "checkpoint": "through met model",
    "drift_monitor": """reference judged_from allowed tolerated_movement changed_at old_error
        new_error acted_at discards cured uncured""",
    "retrain_cycle": """stage cause attempts failures attempted_at job_through job_key changed_from
        candidates""",
    "ledger_entry": "lab key state reason waiting sample error trained_row results screened",
    "lab": "id output sampled_at value reported_at revision censored withdrawn",
    "matched_sample": "features published spread half_width imputation bias_only",
    # Where its frames stand
    "position": "timeline stream counts",
    "timeline": "last pace aside jumps leaps heard_at stray returned_at",
    "leap": "start end confirmed",
    "stray": "first last heard_at",
    "block": "times values marks",
    "stream": "layout screen clock blends resume_from",
    # Between the runtime and a retraining worker
    "job": """number output options windows limits samples trusted changed_at final_through level
        fewest_labs structure grades layer""",
    "candidate": "variant model base since held short_history",
}
RECORDS = {name: tuple(fields.split()) for name, fields in _FIELDS.items()}
