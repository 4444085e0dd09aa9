-- The tables of the benchmark's workloads, and a procedure for each that makes a given number of commits.
-- One statement a line.
CREATE DATABASE bench
CREATE TABLE bench.seq (n INT PRIMARY KEY)
INSERT INTO bench.seq WITH RECURSIVE s(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n < 999) SELECT n FROM s
CREATE TABLE bench.narrow (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL)
CREATE TABLE bench.accounts (id INT PRIMARY KEY, owner VARCHAR(40) NOT NULL, balance DECIMAL(14,2) NOT NULL, version BIGINT NOT NULL, updated_at DATETIME(3) NOT NULL)
INSERT INTO bench.accounts SELECT n, CONCAT('owner-', n), 1000, 0, '2025-01-01' FROM bench.seq
CREATE TABLE bench.orders (id BIGINT UNSIGNED PRIMARY KEY, shop_id INT, buyer_id BIGINT, status ENUM('new','paid','shipped','closed'), flags SET('gift','rush','b2b'), quantity SMALLINT UNSIGNED, priority TINYINT, price DECIMAL(12,2), tax DECIMAL(12,4), total DECIMAL(20,6), weight DOUBLE, rating FLOAT, currency CHAR(3), title VARCHAR(200), city VARCHAR(60), address VARCHAR(255), note TEXT, coupon VARCHAR(32), token VARBINARY(16), attributes JSON, due DATE, slot TIME, created_at DATETIME, paid_at DATETIME(6), updated_at TIMESTAMP(3) NULL)
INSERT INTO bench.orders SELECT n, n % 97, n * 7919, 1 + n % 4, n % 8, n % 50, n % 5, n * 1.37, n * 0.0825, n * 1.4525, n / 7e0, n % 50 / 10, 'CNY', CONCAT('无线降噪耳机 model "X', n, '" 深空灰'), '杭州市', CONCAT(n, ' Long Street, Building 7, Floor ', n % 30), REPEAT('leave at the door. ', 1 + n % 5), IF(n % 3, NULL, CONCAT('SAVE', n)), UNHEX(MD5(n)), JSON_OBJECT('channel', 'app', 'tags', JSON_ARRAY('a', 'b', n), 'score', n / 3e0), '2025-03-01' + INTERVAL n DAY, SEC_TO_TIME(n * 61), '2025-01-01' + INTERVAL n MINUTE, '2025-01-02' + INTERVAL n * 1000003 MICROSECOND, '2025-01-03' FROM bench.seq
CREATE PROCEDURE bench.bulk_between(i INT, until_i INT) BEGIN WHILE i < until_i DO INSERT INTO bench.narrow SELECT i * 1000 + n, CRC32(i * 1000 + n) >> 8, LEFT(REPEAT(MD5(i * 1000 + n), 4), 119), LEFT(REPEAT(MD5(n), 2), 59) FROM bench.seq; SET i = i + 1; END WHILE; END
CREATE PROCEDURE bench.bulk(commits INT) CALL bench.bulk_between(0, commits)
CREATE PROCEDURE bench.oltp(commits INT) BEGIN DECLARE i INT DEFAULT 0; WHILE i < commits DO UPDATE bench.accounts SET balance = balance + 1.25, version = version + 1, updated_at = NOW(3) WHERE id = i % 1000; SET i = i + 1; END WHILE; END
CREATE PROCEDURE bench.wide(commits INT) BEGIN DECLARE i INT DEFAULT 0; WHILE i < commits DO UPDATE bench.orders SET status = 1 + (id + i) % 4, total = total + 0.25, updated_at = NOW(3); SET i = i + 1; END WHILE; END
CREATE TABLE bench.large (id INT PRIMARY KEY, body LONGTEXT NOT NULL)
CREATE PROCEDURE bench.interleaved(pairs INT) BEGIN DECLARE i INT DEFAULT 0; START TRANSACTION; WHILE i < pairs DO INSERT INTO bench.narrow VALUES (i, i, 'wanted', ''); INSERT INTO bench.large VALUES (i, REPEAT('x', 200000)); SET i = i + 1; END WHILE; COMMIT; END
-- It needs the 200,000 rows of bulk(200), and visits them in strides of a prime. Each is left with its turn in k, below 0.
CREATE PROCEDURE bench.scatter(commits INT) BEGIN DECLARE i INT DEFAULT 0; WHILE i < commits DO SET i = i + 1; UPDATE bench.narrow SET k = -i WHERE id = MOD(i * 104729, 200000); END WHILE; END
CREATE TABLE bench.marks (id INT PRIMARY KEY)
