//! A fake worker for the duplex channel protocol.
