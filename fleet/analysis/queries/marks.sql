-- The value of each condition for each scored conversation.
SELECT case_id, trial, unit, venue, outcome {marks}
FROM {conversations}
WHERE status = 'scored'
