//! Clusters, which take half a minute each.

mod sentinel;

mod etcd {
    // The manual's example.
    include!("etcd.rs");

    #[harness::e2e(isolated, requires = "etcd", timeout = "3m")]
    async fn serializable_reads_are_stale(s: Scenario) -> Result {
        let mut nodes = Vec::new();
        for name in NODES {
            nodes.push(etcd(&s, name).on_host(&s.host(name)?).start().await?);
        }
        let history = s.history(Register);
        let clients = (0..6).map(|id| client(&s, &history, id, true));

        s.chaos(&nodes).partitions().during_all(Duration::from_secs(20), clients).await?;

        let report = history.finish().await;
        assert_eq!(report.reasons(), ["not-linearizable"], "{report}");

        let shown = report.to_string();
        assert!(shown.contains("  write(key") && shown.contains("  read(key"), "{shown}");
        Ok(())
    }
}
