-- Values that are easy to get wrong. One statement a line.

-- case zero_and_invalid_dates
SET sql_mode = 'ALLOW_INVALID_DATES';
CREATE TABLE t (id INT PRIMARY KEY, d DATE, dt DATETIME(2), ts TIMESTAMP(4) NULL, y YEAR);
INSERT INTO t VALUES (1, '0000-00-00', '0000-00-00', '0000-00-00', 0), (2, '2030-02-31', '2030-00-00 01:02:03.04', '1970-01-01 00:00:01', 1901);
INSERT INTO t VALUES (3, '0001-01-01', '0000-00-00 00:00:00.01', '2038-01-19 03:14:07.9999', 2155), (4, '1582-10-10', '9999-12-31 23:59:59.99', '1970-01-01 00:00:00.5', '0');
SET time_zone = '+05:30';
UPDATE t SET ts = '2001-01-01 00:00:00' WHERE id = 1;

-- case automatic_timestamps
CREATE TABLE t (id INT PRIMARY KEY, a TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), n INT);
INSERT INTO t (id) VALUES (1);
UPDATE t SET n = 1;

-- case old_temporals on mariadb
SET GLOBAL mysql56_temporal_format = OFF;
CREATE TABLE t (id INT PRIMARY KEY, a TIME, b TIME(5), c DATETIME(1), d TIMESTAMP(6) NULL, e TIMESTAMP NULL);
INSERT INTO t VALUES (1, '-838:59:59', '-00:00:00.00001', '0000-00-00', '2038-01-19 03:14:07.999999', '1970-01-01 00:00:01');
CREATE TABLE selected SELECT * FROM t;
SET GLOBAL mysql56_temporal_format = ON;
CREATE TABLE copy LIKE t;
INSERT INTO copy SELECT * FROM t;
ALTER TABLE t ADD f DATETIME(3) DEFAULT '2001-02-03 04:05:06.789', FORCE;
UPDATE t SET id = 2;

-- case signs
SET sql_mode = '';
CREATE TABLE t (y YEAR, a TINYINT UNSIGNED, b BIT(3), c TINYINT, d DECIMAL(4,2) UNSIGNED, e INT, f FLOAT UNSIGNED, g BIGINT UNSIGNED, h DECIMAL(3,2), i DOUBLE);
INSERT INTO t VALUES (2000, 255, 7, -1, 1, -1, 1, 18446744073709551615, -0.001, -0e0);
ALTER TABLE t MODIFY c TINYINT UNSIGNED, MODIFY a TINYINT;
UPDATE t SET c = 255, a = -1;

-- case padding
CREATE TABLE t (id INT PRIMARY KEY, a CHAR(4) CHARSET utf16, b CHAR(4) CHARSET utf32, c CHAR(4) CHARSET ucs2, d CHAR(4) CHARSET utf16le, e CHAR(4) CHARSET binary, f CHAR(4) BINARY, g BINARY(255), h BINARY(0), i VARCHAR(4));
INSERT INTO t VALUES (1, '† ', '† ', '†', '† ', 'a ', 'a\0 ', x'00', '', 'a  '), (2, '', ' ', '', '', '', '\t', REPEAT(' ', 255), NULL, ' ');
SET sql_mode = 'PAD_CHAR_TO_FULL_LENGTH';
UPDATE t SET id = id + 2, f = 'b';

-- case national_and_inherited_charsets
ALTER DATABASE national_and_inherited_charsets CHARSET gbk;
CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(5), b NCHAR(5), c VARCHAR(5) COLLATE latin1_bin, d VARCHAR(5) ASCII, e VARCHAR(5) UNICODE, f TEXT(10));
INSERT INTO t VALUES (1, '中', '中', 'é', '€', 'Ж', '文');
ALTER TABLE t CHARSET big5, ADD g VARCHAR(5);
UPDATE t SET g = '倉';
ALTER TABLE t CONVERT TO CHARSET utf8mb4;
UPDATE t SET a = '😀', c = '中';

-- case bytes_that_are_no_characters
SET sql_mode = '';
CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9) CHARSET latin1, b VARCHAR(9) CHARSET ascii, c VARCHAR(9) CHARSET cp1250, d VARCHAR(9) CHARSET gbk, e VARCHAR(9) CHARSET sjis, f VARCHAR(9) CHARSET swe7);
INSERT INTO t VALUES (1, x'818d8f909d', x'61e9', x'8183', x'a140', x'815f5c7e', x'5b7b40');

-- case labels
SET sql_mode = '';
CREATE TABLE t (id INT PRIMARY KEY, a ENUM('x', 'y') NOT NULL, b SET('', 'p', 'q'), c ENUM('2', '1'));
INSERT INTO t VALUES (1, 'nothing', 7, 1), (2, 'y', 1, '1');
ALTER TABLE t MODIFY a ENUM('new', 'y', 'x') NOT NULL, MODIFY b SET('q', '', 'p');
UPDATE t SET id = id + 2;

-- case json_corners on mysql
SET sql_mode = '';
CREATE TABLE t (id INT PRIMARY KEY, j JSON);
INSERT INTO t VALUES (1, '[1.0, -0.0, 1e2, 1e15, 1e16, 123456789012345678e0, 1e-5, 1.5e300, 0.1, 100000000000000000000]'), (2, '"\\u0000\\u001f\\u007f\\u0080\\u2028\\/\\b\\f"'), (3, '{"": {"": []}}');
INSERT INTO t VALUES (4, CONCAT(REPEAT('[', 99), REPEAT(']', 99))), (5, CONCAT('[', REPEAT('70000, true, -1, ', 9000), '4294967295]'));
CREATE TABLE source (b BIT(9), y YEAR, e ENUM('a'), s SET('a'), bl BLOB, vb VARBINARY(3), bn BINARY(3), ts TIMESTAMP(3) NULL, f FLOAT, d DECIMAL(5,5), g POINT, dt DATE);
INSERT INTO source VALUES (257, 2000, 'a', 'a', REPEAT('b', 57), '', 'a', '2001-02-03 04:05:06.7', 0.1, -0.5, POINT(1, 2), '0000-00-00');
INSERT INTO t SELECT 6, JSON_ARRAY(b, y, e, s, bl, vb, bn, ts, f, d, g, dt, CAST('x' AS BINARY), CONCAT(bl, bl), CAST(0 AS DECIMAL(10,3))) FROM source;
ALTER TABLE t ADD empty_document JSON NOT NULL;
UPDATE t SET id = 7 WHERE id = 3;
INSERT IGNORE INTO t (id) VALUES (8);

-- case json_in_place on 8+
CREATE TABLE t (id INT PRIMARY KEY, j JSON, n INT AS (j->'$.n'), KEY (n));
INSERT INTO t (id, j) VALUES (1, JSON_OBJECT('n', 1, 'list', JSON_ARRAY('long text', 2, 3), 'pad', REPEAT('p', 70000)));
UPDATE t SET j = JSON_REMOVE(j, '$.list[0]');
SET binlog_row_value_options = PARTIAL_JSON;
UPDATE t SET j = JSON_SET(j, '$.n', 70000, '$.list[0]', 'ab');
UPDATE t SET j = JSON_SET(j, '$.pad', 'short'), j = JSON_REMOVE(j, '$.list');
UPDATE t SET j = JSON_SET(j, '$.n', 70000), id = 2;
UPDATE t SET j = JSON_REMOVE(j, '$.missing'), id = 3;
UPDATE t SET j = JSON_SET(j, '$.added', 1);
UPDATE t SET j = JSON_SET(j, NULL, 1);
CREATE TABLE many (id INT PRIMARY KEY, a JSON, b JSON, c JSON, d JSON, e JSON, f JSON, g JSON, h JSON, i JSON, KEY ((CAST(a->'$' AS UNSIGNED ARRAY))));
INSERT INTO many (id, a, h, i) VALUES (1, '[1, 2]', JSON_ARRAY(1, REPEAT('h', 99)), JSON_ARRAY(1, REPEAT('i', 99))), (2, '[]', NULL, '1');
UPDATE many SET i = JSON_REPLACE(i, '$[0]', 2), h = JSON_REMOVE(h, '$[0]');

-- case addresses on mariadb
CREATE TABLE t (u UUID PRIMARY KEY, a INET6, b INET4);
INSERT INTO t VALUES ('00000000-0000-0000-0000-000000000000', '::', '0.0.0.0'), ('123e4567-e89b-12d3-a456-426655440000', '::1', '10.0.0.0'), ('123e4567-e89b-72d3-a456-426655442020', '::ffff:1.2.3.4', '32.32.32.32');
INSERT INTO t VALUES (UUID(), '::1.2.3.4', NULL), ('ffffffff-ffff-ffff-ffff-ffffffffffff', '1:0:0:2:0:0:3:0', '255.255.255.255');
UPDATE t SET a = '2001:db8::';

-- case compressed_columns on mariadb
CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(255) COMPRESSED CHARSET latin1, b TEXT COMPRESSED CHARSET gbk, c LONGBLOB COMPRESSED, d VARBINARY(254) COMPRESSED);
INSERT INTO t VALUES (1, REPEAT('é', 255), REPEAT('中', 999), REPEAT(x'ff00', 40000), REPEAT('d', 254)), (2, '', 'short', x'00', '');
SET column_compression_zlib_wrap = ON;
UPDATE t SET b = REPEAT('文', 500);

-- case vectors on 9
CREATE TABLE t (id INT PRIMARY KEY, v VECTOR(3), name VARCHAR(5) CHARSET latin1, w VECTOR);
INSERT INTO t VALUES (1, TO_VECTOR('[1, -2.5, 0]'), 'é', TO_VECTOR('[0]')), (2, NULL, NULL, NULL);
UPDATE t SET v = TO_VECTOR('[3]');

-- case many_columns
SET group_concat_max_len = 99999;
SELECT CONCAT('CREATE TABLE t (', GROUP_CONCAT('a', ID, ' SMALLINT UNSIGNED DEFAULT 4000', ID % 10, ', b', ID, ' CHAR(1) DEFAULT ''é'', c', ID, ' TINYINT'), ') ENGINE = MyISAM') INTO @create FROM information_schema.COLLATIONS WHERE ID < 100;
PREPARE wide FROM @create;
EXECUTE wide;
INSERT INTO t (c1) VALUES (1), (2);
UPDATE t SET c99 = -1;

-- case odd_labels
SET sql_mode = '';
CREATE TABLE t (a ENUM('😀', 'b'), b ENUM('中', 'é') CHARSET latin1, c SET('é', 'x ') CHARSET binary, d ENUM(x'd6d0', 'a') CHARSET gbk, e ENUM('a', 'A') COLLATE utf8mb4_bin);
INSERT INTO t VALUES (1, 1, 3, 1, 2), (2, 2, 1, 2, 1);
