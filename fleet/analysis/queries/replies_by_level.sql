-- How many scored conversations had a reply of one kind, at each level of a dial.
SELECT {dial}::VARCHAR AS level, count(*) AS conversations
FROM {conversations}
SEMI JOIN (FROM {rows} WHERE status = 'scored' AND {count} > 0) USING (case_id, trial)
GROUP BY 1
ORDER BY 2 DESC, 1
