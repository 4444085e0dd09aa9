-- Kinds of event and of transaction. One statement a line; `2>` is a second connection.

-- case row_images
CREATE TABLE t (id INT PRIMARY KEY, a INT DEFAULT 4, b TEXT, c INT, d INT, e INT, f INT, g INT, h INT, i BLOB, j INT);
CREATE TABLE keyless (a INT DEFAULT 1, b TEXT);
CREATE TABLE by_unique (a INT NOT NULL UNIQUE, b INT);
SET binlog_row_image = MINIMAL;
INSERT INTO t (id, j) VALUES (1, 1), (2, NULL);
UPDATE t SET b = 'b', h = NULL, j = 5;
UPDATE t SET id = 3 WHERE id = 1;
DELETE FROM t WHERE id = 2;
INSERT INTO keyless VALUES (2, 'x');
UPDATE keyless SET a = 3;
INSERT INTO keyless VALUES ();
INSERT INTO by_unique VALUES (1, 1);
UPDATE by_unique SET b = 2;
SET binlog_row_image = NOBLOB;
INSERT INTO t (id, b) VALUES (4, 'b');
UPDATE t SET c = 9;
UPDATE t SET i = 'i';
DELETE FROM t;

-- case first_version_of_rows on 5.7 8.0
SET GLOBAL log_bin_use_v1_row_events = ON;
CREATE TABLE t (id INT PRIMARY KEY, v TEXT);
INSERT INTO t VALUES (1, 'a'), (2, NULL);
UPDATE t SET v = 'b';
DELETE FROM t;
SET GLOBAL log_bin_use_v1_row_events = OFF;

-- case without_checksums
CREATE TABLE t (id INT PRIMARY KEY, v TEXT);
SET GLOBAL binlog_checksum = NONE;
INSERT INTO t VALUES (1, 'a');
ALTER TABLE t ADD w INT;
SET GLOBAL binlog_checksum = CRC32;
UPDATE t SET w = 1;

-- case several_tables_in_a_statement
CREATE TABLE a (id INT PRIMARY KEY, v INT);
CREATE TABLE b (id INT PRIMARY KEY, w VARCHAR(9));
CREATE TABLE plain (n INT) ENGINE = MyISAM;
CREATE TRIGGER copy AFTER INSERT ON a FOR EACH ROW INSERT INTO b VALUES (NEW.id, 'copied');
INSERT INTO a VALUES (1, 1), (2, 2);
UPDATE a JOIN b USING (id) SET v = 3, w = 'joined';
INSERT INTO a VALUES (1, 0), (3, 0) ON DUPLICATE KEY UPDATE v = 8;
DELETE a, b FROM a JOIN b USING (id) WHERE id = 2;
BEGIN;
INSERT INTO a VALUES (4, 4);
INSERT INTO plain VALUES (1);
! INSERT INTO a VALUES (5, 5), (1, 1);
COMMIT;

-- case rollback_after_a_plain_table
CREATE TABLE t (id INT PRIMARY KEY);
CREATE TABLE plain (n INT PRIMARY KEY) ENGINE = MyISAM;
BEGIN;
INSERT INTO t VALUES (1);
INSERT INTO plain VALUES (1);
INSERT INTO t VALUES (2);
ROLLBACK;
BEGIN;
INSERT INTO t VALUES (3);
CREATE TEMPORARY TABLE scratch (n INT);
ROLLBACK;
! INSERT INTO plain VALUES (2), (1);
CREATE TRIGGER copy BEFORE INSERT ON t FOR EACH ROW INSERT INTO plain VALUES (NEW.id + 10);
BEGIN;
INSERT INTO t VALUES (4);
ROLLBACK;
! INSERT INTO t VALUES (5), (5);
INSERT INTO t VALUES (6);

-- case savepoints
CREATE TABLE t (id INT PRIMARY KEY);
CREATE TABLE plain (n INT) ENGINE = MyISAM;
BEGIN;
SAVEPOINT before_all;
INSERT INTO t VALUES (1);
INSERT INTO plain VALUES (1);
ROLLBACK TO before_all;
INSERT INTO t VALUES (2);
SAVEPOINT `Odd ``name`;
INSERT INTO t VALUES (3);
INSERT INTO plain VALUES (2);
ROLLBACK TO `odd ``NAME`;
INSERT INTO t VALUES (4);
SAVEPOINT ` a`;
INSERT INTO t VALUES (5);
SAVEPOINT a;
INSERT INTO t VALUES (6);
SET sql_mode = 'ANSI_QUOTES';
SAVEPOINT "q`""";
INSERT INTO t VALUES (7);
SET sql_mode = '';
ROLLBACK TO `q``"`;
INSERT INTO t VALUES (8);
COMMIT;
BEGIN;
INSERT INTO t VALUES (10);
SAVEPOINT `é`;
INSERT INTO t VALUES (11);
INSERT INTO plain VALUES (3);
ROLLBACK TO `É`;
SAVEPOINT `b`;
INSERT INTO t VALUES (12);
SAVEPOINT ```b`;
ROLLBACK TO `b`;
COMMIT;

-- case savepoints_in_a_large_transaction
CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT);
CREATE TABLE plain (n INT) ENGINE = MyISAM;
BEGIN;
INSERT INTO t VALUES (1, REPEAT('a', 1200000));
SAVEPOINT a;
INSERT INTO t VALUES (2, 'undone');
INSERT INTO plain VALUES (1);
ROLLBACK TO a;
INSERT INTO t VALUES (3, 'kept');
SAVEPOINT b;
INSERT INTO t VALUES (4, REPEAT('b', 1200000));
SAVEPOINT c;
INSERT INTO t VALUES (5, 'undone');
ROLLBACK TO b;
INSERT INTO t VALUES (6, 'kept');
COMMIT;
DELETE FROM t;

-- case savepoint_before_a_large_transaction
CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT);
CREATE TABLE plain (n INT) ENGINE = MyISAM;
BEGIN;
SAVEPOINT first;
INSERT INTO t VALUES (7, REPEAT('c', 1200000));
INSERT INTO plain VALUES (2);
ROLLBACK TO first;
INSERT INTO t VALUES (8, 'kept');
COMMIT;

-- case large_rollback
CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT);
CREATE TABLE plain (n INT) ENGINE = MyISAM;
BEGIN;
INSERT INTO t VALUES (1, REPEAT('c', 1200000));
INSERT INTO plain VALUES (2);
ROLLBACK;
BEGIN;
INSERT INTO t VALUES (2, REPEAT('c', 1200000));
CREATE TEMPORARY TABLE scratch (n INT);
ROLLBACK;
INSERT INTO t VALUES (3, 'kept');

-- case large_rollback_beside_statements
CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT);
SET binlog_format = MIXED;
BEGIN;
INSERT INTO t VALUES (1, CONCAT(UUID(), REPEAT('c', 1200000)));
CREATE TEMPORARY TABLE scratch (n INT);
ROLLBACK;
INSERT INTO t VALUES (3, UUID());

-- case xa_interleaved
CREATE TABLE t (id INT PRIMARY KEY, v TEXT);
CREATE TABLE other (id INT);
XA START 'a', 'Branch', 7;
INSERT INTO t VALUES (1, 'last to commit');
XA END 'a', 'Branch', 7;
XA PREPARE 'a', 'Branch', 7;
2> XA START x'00ff27';
2> INSERT INTO xa_interleaved.t VALUES (2, 'undone');
2> XA END x'00ff27';
2> XA PREPARE x'00ff27';
3> USE xa_interleaved;
3> INSERT INTO t VALUES (3, 'plain');
3> ALTER TABLE other ADD n INT;
3> FLUSH BINARY LOGS;
2> XA ROLLBACK x'00ff27';
2> XA START x'00ff27';
2> INSERT INTO xa_interleaved.t VALUES (2, 'same name again');
2> XA END x'00ff27';
2> XA PREPARE x'00ff27';
2> XA COMMIT x'00ff27';
XA COMMIT 'a', 'Branch', 7;
XA START 'never prepared';
INSERT INTO t VALUES (4, 'undone');
XA END 'never prepared';
XA ROLLBACK 'never prepared';

-- case xa_without_changes
CREATE TABLE t (id INT PRIMARY KEY);
CREATE TABLE plain (n INT) ENGINE = MyISAM;
XA START 'empty';
XA END 'empty';
XA PREPARE 'empty';
XA COMMIT 'empty';
XA START 'reads';
SELECT * FROM t FOR UPDATE;
XA END 'reads';
XA PREPARE 'reads';
XA COMMIT 'reads';
XA START 'plain';
INSERT INTO plain VALUES (1);
XA END 'plain';
XA PREPARE 'plain';
XA COMMIT 'plain';
XA START 'undone';
SAVEPOINT a;
INSERT INTO t VALUES (1);
ROLLBACK TO a;
XA END 'undone';
XA PREPARE 'undone';
XA COMMIT 'undone';
XA START 'quick';
XA END 'quick';
XA COMMIT 'quick' ONE PHASE;
INSERT INTO t VALUES (2);

-- case xa_too_large_to_hold
CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT);
CREATE TABLE plain (n INT) ENGINE = MyISAM;
CREATE TABLE other (n INT);
XA START 'large';
INSERT INTO t VALUES (1, REPEAT('a', 600000)), (2, REPEAT('b', 600000)), (3, 'small');
SAVEPOINT a;
INSERT INTO t VALUES (4, REPEAT('c', 1200000));
INSERT INTO plain VALUES (1);
ROLLBACK TO a;
INSERT INTO t VALUES (5, 'kept');
XA END 'large';
XA PREPARE 'large';
2> FLUSH BINARY LOGS;
2> INSERT INTO xa_too_large_to_hold.other VALUES (6);
XA COMMIT 'large';
XA START 'undone';
DELETE FROM t;
XA END 'undone';
XA PREPARE 'undone';
XA ROLLBACK 'undone';
XA START 'quick';
DELETE FROM t WHERE id < 4;
XA END 'quick';
XA COMMIT 'quick' ONE PHASE;
INSERT INTO t VALUES (7, 'after');

-- case compressed_transactions on 8+
SET binlog_transaction_compression = ON, binlog_rows_query_log_events = ON, binlog_row_value_options = PARTIAL_JSON;
CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT, j JSON);
INSERT INTO t VALUES (1, REPEAT('a', 300), JSON_ARRAY(1, REPEAT('j', 300)));
UPDATE t SET j = JSON_SET(j, '$[0]', 2);
CREATE TABLE copy SELECT * FROM t;
SET binlog_transaction_compression_level_zstd = 19;
BEGIN;
INSERT INTO t VALUES (2, REPEAT('b', 600000), NULL);
SAVEPOINT a;
INSERT INTO t VALUES (3, REPEAT('c', 600000), NULL);
INSERT INTO t VALUES (4, 'd', NULL);
COMMIT;
SET binlog_transaction_compression_level_zstd = 1;
XA START 'small';
UPDATE t SET id = 5 WHERE id = 1;
XA END 'small';
XA PREPARE 'small';
XA COMMIT 'small';
XA START 'large';
DELETE FROM t;
XA END 'large';
XA PREPARE 'large';
XA COMMIT 'large';

-- case compressed_events on mariadb
SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10;
CREATE TABLE t (id INT PRIMARY KEY, v LONGTEXT);
INSERT INTO t VALUES (1, REPEAT('a', 70000)), (2, 'é');
ALTER TABLE t ADD w INT FIRST;
CREATE TABLE copy SELECT * FROM t;
XA START 'a long name';
UPDATE t SET w = 1;
SAVEPOINT a_long_name;
XA END 'a long name';
XA PREPARE 'a long name';
XA COMMIT 'a long name';
SET binlog_row_image = MINIMAL;
UPDATE t SET v = REPEAT('b', 99);
DELETE FROM t;
SET GLOBAL log_bin_compress = OFF;

-- case statements_in_place_of_rows
CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, v VARCHAR(30));
SET binlog_format = STATEMENT, @a = 'é', @b = 1.50, @c = -1, @d = 1e0, @e = NULL;
INSERT INTO t (v) VALUES (@a), (@b), (@c), (@d), (@e), (RAND());
UPDATE t SET v = LAST_INSERT_ID() WHERE id = 1;
SET binlog_format = ROW;
UPDATE t SET v = 'rows again';
