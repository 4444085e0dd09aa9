import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import org.apache.kafka.connect.storage.MemoryOffsetBackingStore;

/**
 * Runs Debezium's embedded engine with no converter, and counts its row changes. Prints a line at the
 * first batch, and the count once it reaches the property `rows`. Runs until it is killed.
 * With the property `table`, it begins with a snapshot of that table.
 */
public final class CountChanges {
    private static long count;

    /** Answers that the connector has never run. */
    public static class Fresh extends MemoryOffsetBackingStore {
        @Override
        public Set<Map<String, Object>> connectorPartitions(String connector) {
            return Set.of();
        }
    }

    /** Answers that the connector has got as far as the properties `file` and `offset`. */
    public static final class Start extends Fresh {
        @Override
        public Future<Map<ByteBuffer, ByteBuffer>> get(Collection<ByteBuffer> keys) {
            String json = "{\"file\":\"%s\",\"pos\":%d}".formatted(System.getProperty("file"), Long.getLong("offset"));
            Map<ByteBuffer, ByteBuffer> offsets = new HashMap<>();
            keys.forEach(key -> offsets.put(key, ByteBuffer.wrap(json.getBytes(StandardCharsets.UTF_8))));
            return CompletableFuture.completedFuture(offsets);
        }
    }

    static Properties settings() {
        Properties settings = new Properties();
        settings.put("name", "bench");
        settings.put("topic.prefix", "bench");
        settings.put("connector.class", "io.debezium.connector.mysql.MySqlConnector");
        settings.put("database.hostname", "127.0.0.1");
        for (String name : new String[] {"port", "user", "password"}) {
            settings.put("database." + name, System.getProperty(name));
        }
        settings.put("database.server.id", "5400");
        settings.put("database.ssl.mode", "disabled");
        settings.put("driver.allowPublicKeyRetrieval", "true");
        settings.put("database.include.list", "bench");
        settings.put("include.schema.changes", "false");
        settings.put("offset.storage", Start.class.getName());
        settings.put("schema.history.internal", "io.debezium.relational.history.MemorySchemaHistory");
        // Reads today's table definitions, and then streams from the stored offset.
        settings.put("snapshot.mode", "recovery");
        settings.put("snapshot.locking.mode", "none");
        String table = System.getProperty("table");
        if (table != null) {
            settings.put("table.include.list", table);
            settings.put("offset.storage", Fresh.class.getName());
            settings.put("snapshot.mode", "initial");
        }
        return settings;
    }

    public static void main(String[] arguments) {
        long rows = Long.getLong("rows");
        DebeziumEngine.create(Connect.class)
            .using(settings())
            .using((success, message, error) -> {
                System.err.println(message);
                Runtime.getRuntime().halt(1);
            })
            .notifying((records, committer) -> {
                if (count == 0 && !records.isEmpty()) {
                    System.out.println("streaming");
                }
                for (var record : records) {
                    committer.markProcessed(record);
                }
                committer.markBatchFinished();
                count += records.size();
                if (count >= rows) {
                    System.out.println(count);
                }
            })
            .build()
            .run();
    }
}
