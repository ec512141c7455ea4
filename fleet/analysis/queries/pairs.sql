-- The conditions of the conversations that both cells have scored. Levels are the first cell's.
SELECT
    a.case_id, a.trial, a.unit, a.kept AND b.kept AND {kept} AS kept,
    coalesce(a.kept, false) <> coalesce(b.kept, false) AS kept_on_one_side,
    a.venue <> b.venue AS across_venues, a.outcome AS a_outcome, b.outcome AS b_outcome {columns}
FROM {a} AS a
JOIN {b} AS b USING (case_id, trial)
