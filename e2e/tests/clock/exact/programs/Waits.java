import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.SocketTimeoutException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Waits of an hour, as Java programs make them. */
class Waits {
    static final int HOUR = 3600 * 1000;

    interface Wait {
        void run() throws Exception;
    }

    static void start(String name, Wait wait) {
        new Thread(() -> {
            try {
                wait.run();
            } catch (SocketTimeoutException expected) {
                // That is how an `accept` says that its time is up.
            } catch (Exception other) {
                throw new IllegalStateException(other);
            }
            System.out.println(name);
        }).start();
    }

    public static void main(String[] words) throws Exception {
        var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        server.setSoTimeout(HOUR);
        start("accept", server::accept);
        start("date", () -> LockSupport.parkUntil(System.currentTimeMillis() + HOUR));
        start("latch", () -> new CountDownLatch(1).await(1, TimeUnit.HOURS));
        start("sleep", () -> Thread.sleep(HOUR));
        System.out.println("ready");
    }
}
