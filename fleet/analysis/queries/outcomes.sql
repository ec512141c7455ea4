-- How many conversations had each outcome, commonest first.
SELECT outcome, count(*) AS conversations
FROM {rows}
WHERE status = 'scored'
GROUP BY outcome
ORDER BY conversations DESC, outcome
