//! Scripts as people and mysqldump write them.

use canal_schema::split_script;

use crate::{PROVEN, after, show};

#[test]
fn delimiters_count_only_outside_quotes_and_comments() {
    let script = "\u{feff}-- 注释; it's\r\nSELECT ';\\';', \";\", `;\\`; # x;\r\n/* ; */ ;; SELECT 1--1 /* ; */ + 2 ;\r\n\
        delimiter //\r\nCREATE PROCEDURE p() BEGIN SELECT 1; END//\nDELIMITER ;\n/*!40101 SET x=1 */;\nSELECT 'é";
    let expected = [
        "SELECT ';\\';', \";\", `;\\`",
        "SELECT 1--1 /* ; */ + 2",
        "CREATE PROCEDURE p() BEGIN SELECT 1; END",
        "/*!40101 SET x=1 */",
        "SELECT 'é",
    ];
    assert_eq!(split_script(script), expected);
}

#[test]
fn a_dump_defines_its_tables_and_not_its_views() {
    let dump = "/*M!999999\\- enable the sandbox mode */
        -- Current Database: `d`
        CREATE DATABASE /*!32312 IF NOT EXISTS*/ `d` /*!40100 DEFAULT CHARACTER SET gbk */;
        DROP TABLE IF EXISTS `t`;
        CREATE TABLE `t` (`a` text) ENGINE=InnoDB;
        LOCK TABLES `t` WRITE;
        /*!40000 ALTER TABLE `t` DISABLE KEYS */;
        INSERT INTO `t` VALUES ('DROP TABLE t;');
        DELIMITER ;;
        /*!50003 CREATE*/ /*!50017 DEFINER=`root`@`localhost`*/ /*!50003 TRIGGER r BEFORE INSERT ON t
            FOR EACH ROW BEGIN SET @a = 1; DROP TABLE t; END */;;
        DELIMITER ;
        /*!50001 CREATE TABLE `v` (`a` tinyint NOT NULL) ENGINE=MyISAM */;
        /*!50001 DROP TABLE IF EXISTS `v`*/;
        /*!50001 CREATE ALGORITHM=UNDEFINED */ /*!50001 VIEW `v` AS select 1 */;";
    let catalog = after(&PROVEN, dump);
    assert_eq!([show(&catalog, "t"), show(&catalog, "v")], ["a text gbk", "absent"]);
}
