-- Of the requests that two plays have in common, those that the servers counted differently.
SELECT
    count(*) AS requests,
    count(*) FILTER (a.tokens <> b.tokens) AS differing,
    first([a.tokens, b.tokens] ORDER BY case_id, position) FILTER (a.tokens <> b.tokens) AS example
FROM {a} AS a
JOIN {b} AS b USING (case_id, position, request)
WHERE a.tokens > 0 AND b.tokens > 0
