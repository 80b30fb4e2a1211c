Panel Config:
  id: 4000
  title: Mine
  data source:
  - metric_table:
      id: 4001
      title: Waves
      header: {metric: Metric, avg: Avg, max: Max, unit: Unit}
      metric:
        Launched:
          avg: SUM(SQ_WAVES) / SUM($denom)
          max: MAX(SQ_WAVES / $denom)
          unit: (Waves + $normUnit)
        Per microsecond:
          avg: 1000 * SUM(SQ_WAVES) / SUM(End_Timestamp - Start_Timestamp)
          max: None
          unit: Waves
  metrics_description:
    Launched: How many waves were launched.
