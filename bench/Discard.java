import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.ChangeEventFormat;
import java.io.StringReader;
import java.util.Properties;

/** Prints the seconds from Debezium's first change to its last. Arguments: their number, and its properties. */
public class Discard {
    private static long remaining;
    private static long started;

    public static void main(String[] arguments) throws Exception {
        remaining = Long.parseLong(arguments[0]);
        var properties = new Properties();
        properties.load(new StringReader(arguments[1]));
        var builder = DebeziumEngine.create(ChangeEventFormat.of(Connect.class)).using(properties);
        builder.notifying((changes, committer) -> count(changes.size())).build().run();
        System.exit(1);
    }

    private static synchronized void count(int changes) {
        if (started == 0 && changes > 0) {
            started = System.nanoTime();
        }
        remaining -= changes;
        if (remaining <= 0) {
            System.out.println((System.nanoTime() - started) / 1e9);
            Runtime.getRuntime().halt(0);
        }
    }
}
