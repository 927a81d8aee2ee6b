-- The hottest lines of inlined code in samples.csv, each with the calls that lead to it.
-- For the sqlite3 shell, with the extension loaded.
ATTACH 'symbols.db' AS symbols;
.import --csv samples.csv samples
.mode column --wrap 0

WITH frames AS (
    SELECT f.*, group_concat(f.function, ' > ')
                    OVER (PARTITION BY s.rowid ORDER BY f.depth DESC) AS stack
    FROM samples AS s JOIN symbolize(s.build_id, s.addr) AS f
)
SELECT count(*) AS samples,
       stack AS "function > inlined calls",
       ltrim(file, './') || ':' || line AS source
FROM frames WHERE depth = 0 AND inlined
GROUP BY 2, 3 ORDER BY 1 DESC, 2 LIMIT 8;
