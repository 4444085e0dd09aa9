dataSourceKey: defaultDS
destination: a
groupId: g1
outerAdapterKey: mysql1
concurrent: true
dbMapping:
  database: shop
  table: user
  targetTable: people
  targetPk:
    uid: id
  targetColumns:
    uid: id
    name:
  etlCondition: "where c_time>={}"
