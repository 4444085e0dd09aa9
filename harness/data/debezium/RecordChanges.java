import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Properties;

/**
 * Writes Debezium's records to the file `out` as lines of key, tab and value, up to the first of the table
 * `last`. The connection's settings are those of {@link CountChanges}; `decimals` is decimal.handling.mode.
 */
public final class RecordChanges {
    public static void main(String[] arguments) throws IOException {
        Properties settings = CountChanges.settings();
        settings.put("topic.prefix", "example");
        settings.put("database.include.list", "shop");
        settings.put("decimal.handling.mode", System.getProperty("decimals"));
        for (String part : new String[] {"key", "value"}) {
            settings.put(part + ".converter.schemas.enable", "false");
            // By default the converter sends a column's default in place of NULL.
            settings.put(part + ".converter.replace.null.with.default", "false");
        }

        var out = new PrintStream(new FileOutputStream(System.getProperty("out")), true, StandardCharsets.UTF_8);
        DebeziumEngine.create(Json.class)
            .using(settings)
            .using((success, message, error) -> {
                System.err.println(message);
                if (error != null) {
                    error.printStackTrace();
                }
                Runtime.getRuntime().halt(1);
            })
            .notifying((records, committer) -> {
                for (var record : records) {
                    if (record.destination().endsWith(".last")) {
                        Runtime.getRuntime().halt(0);
                    }
                    out.println(record.key() + "\t" + record.value());
                }
            })
            .build()
            .run();
    }
}
