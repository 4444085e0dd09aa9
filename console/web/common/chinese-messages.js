// The clauses of the server's messages, in Chinese. `messages.js` says how they are matched.

/** A test looks for the words of each in the source code, and so notices when a message is reworded. */
export const ownClauses = {
  // Logins and requests
  "this needs the admin user and password": "需要管理员用户名和密码",
  "with no admin password this route answers only on localhost": "未设置管理员密码时，只能从本机访问",
  "with no admin password only localhost is served": "未设置管理员密码时，只能从本机访问",
  "set one": "请设置",
  "too many logins are failing": "登录失败次数过多",
  "try again in a minute": "请一分钟后再试",
  "a page of another site may not call this route": "不允许其他站点的页面调用此接口",
  "the login has not come": "没有收到登录请求",
  "nothing is at the address {path}": "地址 {path} 不存在",
  "check its spelling": "请检查拼写",
  "a name or a client id in the address is not valid": "地址中的名称或客户端 ID 无效",
  "a field of the request is wrong": "请求中有字段不正确",
  "a parameter in the address is wrong": "地址中有参数不正确",
  "the request is too large": "请求过大",
  "the request has not arrived whole": "请求不完整",
  "send it again": "请重新发送",
  "shorten it": "请缩短",
  "the log cannot be read": "无法读取日志",

  // Orders
  "{name} does not run on this server": "{name} 未在此服务器上运行",
  "check the name, and the errors in its status": "请检查名称，以及其状态中的错误",
  "it runs at {owner}": "它运行于 {owner}",
  "{name} cannot be reloaded": "{name} 无法重新加载",
  "cannot reload": "无法重新加载",
  "cannot start": "无法启动",
  "it runs on as it was": "仍按原配置运行",
  "it is not running": "实例未运行",
  "the server runs on as it was": "服务端仍按原配置运行",
  "the instances run on as they are": "各实例照常运行",
  "{subject} is stopped by order": "已被指令停止",
  "start it to go on": "请启动后继续",
  "no standby has taken {name} over, {outcome}": "没有备用节点接管 {name}，{outcome}",
  "it is not known whether {name} will be released": "尚不确定 {name} 能否释放",
  "the order stands, so look at its status and at the connection to the cluster": "指令仍然有效，请查看其状态以及与集群的连接",
  "{name} is released, but its last cursors are not saved, so its next owner may repeat changes":
    "{name} 已释放，但最后的游标未能保存，下一个持有者可能重复投递变更",
  "so it runs here again": "因此它已在本机恢复运行",
  "and this server takes it back unless one comes": "若仍无节点接管，本机会将其收回",
  "start another server of the cluster that has it": "请启动集群中另一台配置了该实例的服务器",
  "this server is in no cluster, so there is nobody to hand over to": "此服务器不在集群中，没有可以接管的节点",
  "give one place": "请只指定一个位置",
  "a file with an offset, a GTID set, a time, or the end": "文件和偏移量、GTID 集合、时间或末尾",
  "the subscribed clients are {ids}": "已订阅的客户端有 {ids}",
  "name one of them, or all": "请指定其中一个，或全部",
  "name the source by its number, from 1 to {n}": "请用编号（1 到 {n}）指定数据源",
  "a binlog file means something on one server only, and {pool} has several":
    "binlog 文件只对一台服务器有意义，而 {pool} 有多台",
  "give a GTID set or a time, or select a node by name": "请指定 GTID 集合或时间，或按名称选择节点",
  "{time} is still to come": "{time} 是未来的时间",
  "the database's clock says {time}": "数据库的当前时间是 {time}",
  "Check the date and the time zone": "请检查日期和时区",
  "no event begins at {position}": "{position} 不是事件的起点",
  "the nearest transaction before it begins at {position}": "它之前最近的事务始于 {position}",
  "no table {name} is known at {position}": "在 {position} 处没有表 {name}",
  "{name} has no subscription of client {id}": "{name} 没有客户端 {id} 的订阅",
  "there is no sink {name}": "没有名为 {name} 的 sink",
  "see `{command}`": "请查看 `{command}`",
  "run `{command}`": "请运行 `{command}`",
  "client id {id} belongs to the sink {sink}": "客户端 ID {id} 属于 sink {sink}",
  "use another id, or remove the sink first": "请换一个 ID，或先删除该 sink",
  "the order has not reached the sink's target": "指令未能送达 sink 的目标库",
  "it has not answered for {time}": "已有 {time} 没有响应",
  "the sink {name} has not stopped at a change that its target refuses":
    "sink {name} 并未因目标库拒绝变更而停止",
  "{n} live views are open, which is the limit": "已打开 {n} 个实时视图，达到上限",
  "close one": "请关闭一个",
  "{name} has {n} subscriptions, which is its limit": "{name} 已有 {n} 个订阅，达到上限",
  "drop one with `canal subscription drop`, or raise the limit":
    "请用 `canal subscription drop` 删除一个，或提高上限",

  // Snapshots
  "a snapshot goes into a running subscription, and {name} has none": "快照需要运行中的订阅，而 {name} 没有",
  "start the server and subscribe first": "请先启动服务并订阅",
  "the database has not been reached yet": "尚未连上数据库",
  "{whom} gets no snapshot": "{whom} 不会收到快照",
  "`{tables}` matches no table that passes the subscription's filter":
    "在通过订阅过滤条件的表中，没有与 `{tables}` 匹配的",
  "give regular expressions for database.table, and see `canal schema show`":
    "请填写匹配 database.table 的正则表达式，可参考 `canal schema show`",
  "{n} snapshots are queued, which is the limit": "已有 {n} 个快照在排队，达到上限",
  "wait for them, or cancel them": "请等待它们完成，或取消它们",
  "the snapshot cannot read": "快照无法读取数据",
  "trying again": "正在重试",
  "the condition is not valid": "条件无效",
  "the condition names `{column}`, which {table} lacks": "条件中的 `{column}` 不是 {table} 的列",
  "a condition cannot call `{name}`": "条件中不能调用 `{name}`",
  "{table} has no column `{name}`, which a condition names": "条件中的 `{name}` 不是 {table} 的列",
  "correct the condition": "请修改条件",
  "`{text}` is not a regular expression": "`{text}` 不是有效的正则表达式",
  "the server's {name} is {value}, so a logged change could not replace a copied row":
    "服务器的 {name} 为 {value}，binlog 中的变更无法覆盖已复制的行",
  "set it to {value}": "请将其设为 {value}",
  "the saved key does not fit the table": "保存的键与表不符",
  "cancel the snapshot and start it again": "请取消快照后重新开始",
  "a change was logged without its whole row, so it cannot replace a copied one":
    "有一条变更未记录整行，无法覆盖已复制的行",
  "let every session that writes the table have binlog_format=ROW and binlog_row_image=FULL":
    "请让所有写入该表的会话使用 binlog_format=ROW 和 binlog_row_image=FULL",
  "the snapshot waits for a moment in which no change meets {name}, which has no key or which cascades reach":
    "{name} 没有键或受级联影响，快照正在等待它没有写入的时刻",
  "A pause of some milliseconds is enough": "停写几毫秒即可",
  "the tables that the filter adds are not copied": "过滤条件新增的表不会被复制",

  // The source
  "cannot use the database at {address}": "无法使用 {address} 上的数据库",
  "check the user and the password": "请检查用户名和密码",
  "check the user, and that the server has loaded the plugin of its account":
    "请检查用户名，并确认服务器已加载该账号的认证插件",
  "run GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* for the account":
    "请为该账号执行 GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.*",
  "the account needs REPLICATION SLAVE": "该账号需要 REPLICATION SLAVE 权限",
  "it is not a MySQL or MariaDB greeting": "对方不是 MySQL 或 MariaDB",
  "check the address": "请检查地址",
  "the server closed the connection": "服务器关闭了连接",
  "the server was silent for {time}": "服务器已有 {time} 没有响应",
  "the link is dead": "连接已失效",
  "the server's answer does not arrive": "收不到服务器的响应",
  "TLS failed": "TLS 连接失败",
  "check the CA file, the host name and that the server offers TLS 1.2 or 1.3":
    "请检查 CA 文件和主机名，并确认服务器支持 TLS 1.2 或 1.3",
  "the server does not offer TLS": "服务器未启用 TLS",
  "give it a certificate, or lower the TLS mode": "请为它配置证书，或降低 TLS 模式",
  "the server asks for the password in clear text": "服务器要求明文密码",
  "turn TLS on": "请启用 TLS",
  "set the TLS mode to REQUIRED or stricter": "请将 TLS 模式设为 REQUIRED 或更严格",
  "the login plugin `{name}` is not supported": "不支持认证插件 `{name}`",
  "give the account caching_sha2_password, mysql_native_password or ed25519":
    "请让该账号使用 caching_sha2_password、mysql_native_password 或 ed25519",
  "its binlog is off": "它未开启 binlog",
  "start it with --log-bin and a --server-id": "请使用 --log-bin 和 --server-id 启动它",
  "its {name} is {value}, but the instance accepts only {accepted}":
    "它的 {name} 为 {value}，而实例只接受 {accepted}",
  "its gtid_mode is not ON": "它的 gtid_mode 不是 ON",
  "turn that on, or follow it without GTIDs": "请开启它，或不使用 GTID",
  "upgrade it": "请升级",
  "the dump from {address} broke": "与 {address} 的 binlog 连接已中断",
  "the server ended it": "服务器结束了连接",
  "the server ended the dump": "服务器结束了 binlog 连接",
  "the server stopped sending its binlog": "服务器停止发送 binlog",
  "the server cannot send its binlog from {position}": "服务器无法从 {position} 发送 binlog",
  "If the position is wrong, change it with `canal position set`":
    "如果位置有误，请用 `canal position set` 修改",
  "the server has no binlog file {name}": "服务器上没有 binlog 文件 {name}",
  "its files run from {first} to {last}": "现有文件为 {first} 到 {last}",
  "If the name is right, the binlog was reset or this is another server":
    "如果文件名无误，说明 binlog 已被重置，或这是另一台服务器",
  "Choose a start with `canal position set`": "请用 `canal position set` 选择起点",
  "choose a start with `canal position set`": "请用 `canal position set` 选择起点",
  "the GTIDs `{set}` are not of this server's kind": "GTID `{set}` 的格式与此服务器不符",
  "the binlog for {place} has been purged": "{place} 所在的 binlog 已被清理",
  "the oldest position still available is {position}": "目前最早的可用位置是 {position}",
  "Reload the consumer's data and choose a new start with `canal position set`, and keep binlogs longer":
    "请重新加载消费方的数据，用 `canal position set` 选择新的起点，并延长 binlog 的保留时间",
  "Reload the consumer's data and choose a new start with `canal position set`":
    "请重新加载消费方的数据，并用 `canal position set` 选择新的起点",
  "Reload the consumer's data, and choose a new start with `canal position set`":
    "请重新加载消费方的数据，并用 `canal position set` 选择新的起点",
  "Reload the tables that it touched, then move past it with `canal position set`":
    "请重新加载它涉及的表，再用 `canal position set` 跳过它",
  "the binlog before {position} has been purged, so its changes are missing":
    "{position} 之前的 binlog 已被清理，其中的变更已缺失",
  "the changes before {position} were skipped, since their binlog was gone":
    "{position} 之前的变更已被跳过，因为其 binlog 已不存在",
  "{file} is not the file that the position {position} was taken in":
    "{file} 不是记录位点 {position} 时的那个文件",
  "the binlog was reset, or another server has this address": "binlog 已被重置，或该地址已属于另一台服务器",
  "{server} has another history than the one that was read": "{server} 的历史与之前读到的不同",
  "{evidence}, so the binlog was reset, restored from a backup or cut short by a crash":
    "{evidence}，说明 binlog 已被重置、从备份恢复，或因崩溃而截断",
  "The consumer may hold changes that the source does not": "消费方可能持有源端已不存在的变更",
  "the last ones up to {position}": "截至 {position} 的最后几条",
  "what was read at {position} is not there": "之前在 {position} 读到的内容已不存在",
  "it has no binlog file {name}": "它没有 binlog 文件 {name}",
  "its transaction {gtid} is not the one that was read under that GTID":
    "它的事务 {gtid} 与之前读到的同一 GTID 的事务不同",
  "the binlog cannot be read at {position}": "无法读取 {position} 处的 binlog",
  "Check the file with `mysqlbinlog --verify-binlog-checksum`":
    "请用 `mysqlbinlog --verify-binlog-checksum` 检查该文件",
  "read from a server whose copy is sound, or give up this transaction with `canal position set`":
    "请改从文件完好的服务器读取，或用 `canal position set` 放弃该事务",
  "the columns of {table} at {position} are not known": "无法确定 {table} 在 {position} 处的列",
  "the columns of {table} are not known, since {reason}": "无法确定 {table} 的列，因为{reason}",
  "no definition of it has been seen": "从未见过它的表结构",
  "its rows do not match its definition": "它的行与表结构不符",
  "the server no longer has it": "服务器上已没有这张表",
  "today's definition does not apply, since DDL at {position} changed the table":
    "{position} 处的 DDL 修改过该表，当前的表结构不适用",
  "Give the definition that it had then with `canal schema reset`, start after its last change with `canal position set`, or filter it out":
    "请用 `canal schema reset` 提供当时的表结构，或用 `canal position set` 从它最后一次变更之后开始，或将它过滤掉",
  "With binlog_row_metadata=FULL this cannot happen":
    "设置 binlog_row_metadata=FULL 可避免此问题",
  "{server} may purge changes that are not delivered yet {when}":
    "{server} 可能{when}清理尚未投递的变更",
  "at any moment": "随时",
  "in {n} minutes": "在 {n} 分钟后",
  "in {n} hours": "在 {n} 小时后",
  "let the consumer catch up, or raise binlog_expire_logs_seconds (expire_logs_days in MySQL 5.7)":
    "请让消费方赶上进度，或调大 binlog_expire_logs_seconds（MySQL 5.7 中为 expire_logs_days）",
  "binlog_format is {format}, so new sessions log changes without their rows":
    "binlog_format 为 {format}，新会话的变更不会记录行数据",
  "set it to ROW, have the applications connect anew, and take a snapshot of what they changed":
    "请将其设为 ROW，让应用重新连接，并为它们改过的表创建快照",
  "Have every session use binlog_format=ROW, and take a snapshot of the tables":
    "请让所有会话使用 binlog_format=ROW，并为这些表创建快照",
  "the server does not log the rows that a foreign key's CASCADE or SET NULL changes, so those changes of {tables} never arrive":
    "服务器不记录外键 CASCADE 或 SET NULL 改动的行，因此 {tables} 的这类变更永远不会到达",
  "change such rows by statements of their own, or have the consumer apply the same actions, as a mysql or postgres sink does if it gets all of the parent tables":
    "请用单独的语句修改这些行，或让消费方执行同样的级联（mysql 和 postgres sink 在收到所有父表时会这样做）",
  "MySQL 9.6 and later log them unless innodb_native_foreign_keys is ON":
    "MySQL 9.6 及以后的版本会记录它们，除非 innodb_native_foreign_keys 为 ON",
  "{option} keeps the changes of {tables} out of the binlog":
    "{option} 使 {tables} 的变更不写入 binlog",
  "narrow the filter, or remove each `{option}` from my.cnf and restart the server":
    "请缩小过滤范围，或从 my.cnf 中删除所有 `{option}` 并重启数据库",
  "set binlog_row_image to FULL at the source": "请在源端将 binlog_row_image 设为 FULL",
  "no node can serve": "没有可用的节点",
  "the check fails on {node}": "{node} 的健康检查失败",
  "{node} has not answered a check in {time}": "{node} 在 {time} 内未响应健康检查",
  "{node} has left the pool": "{node} 已离开节点池",
  "start it with log_slave_updates=ON": "请使用 log_slave_updates=ON 启动它",
  "the nodes from before are kept": "仍使用之前的节点",

  // Waits
  "waited {n} s so far for {what}": "已等待 {n} 秒：{what}",
  "its client to fetch and acknowledge": "客户端尚未拉取并确认",
  "the database to send an event or a heartbeat": "数据库尚未发送事件或心跳",
  "{address} to accept the position": "{address} 尚未接受该位置",
  "its cursor to be saved": "位点尚未保存",
  "its broker to take messages": "消息队列尚未接收消息",
  "its target to take changes": "目标库尚未接收变更",
  "its target, which is altering a table, or waits for another session's lock":
    "目标库正在修改表结构，或在等待其他会话的锁",
  "a connection to its {broker}": "尚未连上 {broker}",
  "its place in the binlog of {pool}": "正在 {pool} 的 binlog 中定位",
  "the start in {pool}, and the table definitions there": "正在确定 {pool} 的起点及该处的表结构",
  "it goes on without a repair, after this error": "在以下错误之后未经修复即继续运行",
  "a fault in canal has stopped the stream": "canal 的内部错误导致同步停止",
  "a fault in canal has stopped the sink": "canal 的内部错误导致 sink 停止",
  "nothing is lost": "数据没有丢失",
  "Report it, with the log": "请附上日志反馈此问题",

  // Cursors and clusters
  "this is a first start": "这是首次启动",
  "no cursor was saved, so {source} is read from {start}, and no earlier change is delivered":
    "没有已保存的位点，因此从 {start} 开始读取 {source}，更早的变更不会投递",
  "{name} has no saved cursor, but {sign} shows that it has run before, so beginning at the end would skip changes":
    "{name} 没有已保存的位点，但 {sign} 表明它曾经运行过，从末尾开始会跳过变更",
  "Restore its cursors or its former storage settings, or choose a start with `canal position set`, where --end gives up what came between":
    "请恢复它的位点或原来的存储配置，或用 `canal position set` 选择起点（--end 表示放弃其间的变更）",
  "client {id} has no cursor to start at, so earlier changes may be missing":
    "客户端 {id} 没有起始位点，更早的变更可能缺失",
  "move this one with `canal position set`, or copy the tables with `canal snapshot`":
    "请用 `canal position set` 移动其位点，或用 `canal snapshot` 复制这些表",
  "{path} is in use by another process": "{path} 正被另一个进程使用",
  "stop that one, or give this one its own data folder": "请停止那个进程，或为本进程指定单独的数据目录",
  "what was saved before is intact": "之前保存的内容完好",
  "Check the disk's space and the folder's rights": "请检查磁盘空间和目录权限",
  "the folder {path} is gone, so cursors cannot be saved": "目录 {path} 已不存在，无法保存位点",
  "make it again, or keep them in a storage.dir that deployments leave alone":
    "请重新创建它，或将位点保存在不受部署影响的 storage.dir 中",
  "{path} cannot be used": "{path} 无法使用",
  "It was left as it is": "该文件未被改动",
  "mend it or restore it, or move it away and choose a start with `canal position set`":
    "请修复或恢复它，或将其移走并用 `canal position set` 选择起点",
  "restore it, or move it away": "请恢复它，或将其移走",
  "the cursors stay, and definitions are read from the server again": "位点会保留，表结构将从服务器重新读取",
  "the disk has not answered for {time}": "磁盘已有 {time} 没有响应",
  "the storage of the cursors has not answered for {time}": "位点存储已有 {time} 没有响应",
  "look at its disk, at ZooKeeper or at the cluster's database": "请检查磁盘、ZooKeeper 或集群的数据库",
  "a running instance cannot change its storage, since its cursors would stay behind":
    "运行中的实例不能更换存储，否则位点会留在原处",
  "stop the instance, move its cursors, and start it again": "请停止实例，迁移位点，再重新启动",
  "cursors must be kept in the ZooKeeper or the database that this server's cluster meets in":
    "位点必须保存在此集群所用的 ZooKeeper 或数据库中",
  "restart the server to change that": "如需更改，请重启服务",
  "the cursors are not saved, since another server may be the owner now":
    "位点未保存，因为实例可能已由另一台服务器接管",
  "publishing waits until the cluster confirms that this server is the owner":
    "正在等待集群确认本机是该实例的所有者，之后才会继续投递",
  "{name} is run by the server at {owner}": "{name} 正由 {owner} 运行",
  "the link to ZooKeeper is down": "与 ZooKeeper 的连接已断开",
  "ZooKeeper at {address} has not answered yet": "{address} 上的 ZooKeeper 尚未响应",
  "ZooKeeper refuses access to {path}": "ZooKeeper 拒绝访问 {path}",
  "check the ZooKeeper user and password, and that node's ACL":
    "请检查 ZooKeeper 的用户名、密码和该节点的 ACL",
  "the session with the cluster has ended": "与集群的会话已结束",
  "it is read-only": "它是只读的",
  "its address must lead to the writable primary": "该地址必须指向可写的主库",
  "grant the account SELECT, INSERT, UPDATE, DELETE and CREATE on that database":
    "请授予该账号在此数据库上的 SELECT、INSERT、UPDATE、DELETE 和 CREATE 权限",
  "{what} has not answered yet": "{what} 尚未响应",
  "{what} does not answer": "{what} 没有响应",

  // Targets
  "cannot use the target at {address}": "无法使用 {address} 上的目标库",
  "the target has not answered for {time}": "目标库已有 {time} 没有响应",
  "`canal check` lists the privileges that the account needs": "`canal check` 会列出该账号需要的权限",
  "the target refuses the {change} of the row of {table} with {key}":
    "目标库拒绝了 {table} 中 {key} 这一行的 {change}",
  "the target cannot follow {what}": "目标库无法跟随 {what}",
  "Once that is mended, `canal sink retry` goes on":
    "排除原因后，可点击“重试”或运行 `canal sink retry` 继续",
  "`canal sink skip` passes over this one change": "“跳过”或 `canal sink skip` 会略过这一条变更",
  "the target has no place for the rows of {table}": "目标库无处存放 {table} 的行",
  "the target's {target} has no column for `{column}` of {table}":
    "目标表 {target} 中没有与 {table} 的 `{column}` 对应的列",
  "add it there as {type} and run `canal sink retry`, or list it in a route's exclude_columns":
    "请在目标表中添加该列（{type}）后运行 `canal sink retry`，或将它加入路由的 exclude_columns",
  "{table} has no key, so its rows cannot be told apart in this target":
    "{table} 没有键，此目标库无法区分它的行",
  "give it a primary key, or leave it out of the sink's tables":
    "请为它添加主键，或将它从 sink 的 tables 中排除",
  "the column {column} cannot hold the date {value}": "列 {column} 无法保存日期 {value}",
  "the column {column} cannot hold the character NUL": "列 {column} 无法保存 NUL 字符",
  "the column {column}, of the type {type}, cannot hold {value}":
    "列 {column}（类型 {type}）无法保存 {value}",
  "the column {column}, of the type {type}, would not hold its value exactly":
    "列 {column}（类型 {type}）无法精确保存该值",
  "set {setting} to {value} for a stand-in": "可将 {setting} 设为 {value}，以使用替代值",
  "give the column a type that can": "请将该列改为能容纳它的类型",
  "raise the target's max_allowed_packet above that": "请调大目标库的 max_allowed_packet",
  "canal leaves tables alone that it has not made": "canal 不会改动不是它创建的表",
  "do the same to the target's {table}, and then skip the statement":
    "请对目标表 {table} 执行同样的操作，然后跳过该语句",
  "rename the target's {from} to {to}, and then skip the statement":
    "请将目标表 {from} 重命名为 {to}，然后跳过该语句",
  "the target's {table} was in the way, and is kept as {aside}":
    "目标库已有同名的 {table}，已将其保留为 {aside}",
  "the target's {table} has vanished, and is made anew without its earlier rows":
    "目标表 {table} 已消失，现已重建，但不含之前的行",
  "copy them with `canal snapshot`": "请用 `canal snapshot` 复制它们",
  "the target's {table} had rows before": "目标表 {table} 原本就有数据",
  "those that the source lacks stay until `canal verify --repair`":
    "源端没有的行会一直保留，直到运行 `canal verify --repair`",
  "give the route a source_column": "请为路由设置 source_column",
  "give the route a source_column and copy anew": "请为路由设置 source_column 并重新复制",
  "another process has opened this sink at the target, so this one writes no more":
    "另一个进程已在目标库打开此 sink，本进程不再写入",
  "stop one of the two, and run `canal sink retry` on the other":
    "请停止其中一个，并在另一个上运行 `canal sink retry`",
  "the sink's routes, masks, conditions, columns, sources or form of rows have changed, and the rows that the target has already stay as they were":
    "sink 的路由、脱敏、条件、列、数据源或行格式已改变，目标库中已有的行保持原样",
  "`canal snapshot` copies them anew": "可用 `canal snapshot` 重新复制",
  "the binlog has only a part of the row": "binlog 中只有该行的一部分",
  "check the user and the password, or the API key": "请检查用户名和密码，或 API key",
  "check the URL": "请检查 URL",

  // Verification
  "connecting": "正在连接",
  "comparing": "正在比对",
  "repairing": "正在修复",
  "waiting for the source": "正在等待源端",
  "waiting for the sink to catch up": "正在等待 sink 赶上进度",
  "{n} verifications are running, which is the limit": "已有 {n} 个校验在运行，达到上限",
  "wait for one to end": "请等待其中一个结束",
  "the sink {name} keeps no copy of tables, so it cannot be verified":
    "sink {name} 不维护表副本，无法校验",
  "the sink has stopped": "sink 已停止",
  "the sink cannot catch up": "sink 无法赶上进度",
  "a reload has changed the settings": "重新加载改变了配置",
  "verify again": "请重新校验",
  "the sink follows no table that the source has": "sink 跟踪的表在源端都不存在",
  "the sink only removes entries, so it has none to compare": "此 sink 只删除条目，没有可比对的内容",
  "the target has no such table": "目标库没有这张表",
  "`canal snapshot` creates and fills it": "`canal snapshot` 会创建并填充它",
  "more rows differ than were listed": "不一致的行多于所列出的",
  "for so many, `canal snapshot` is the faster repair": "数量较多时，用 `canal snapshot` 修复更快",
  "the snapshot of {table} is not finished": "{table} 的快照尚未完成",
  "see `canal snapshot`, and verify again when it is": "请查看 `canal snapshot`，完成后再校验",
  "too many of its rows change at a time": "同时变动的行过多",
  "verify it in a quieter hour": "请在业务低峰期校验",
  "a statement has changed the table while it was compared": "比对期间有语句修改了该表",
  "some rows differ even after their repair": "有些行在修复后仍不一致",
  "the target refuses the repair of the row with {key}": "目标库拒绝修复 {key} 这一行",
  "the target refuses a repair": "目标库拒绝修复",
  "a repair leaves surplus rows, since {reason}": "修复不会删除多余的行，因为{reason}",
  "the table had rows before the sink began": "该表在 sink 开始之前就有数据",

  // Brokers
  "cannot reach {broker} at {address}": "无法连接 {address} 上的 {broker}",
  "no connection was made in {time}": "{time} 内未能建立连接",
  "it has closed the connection": "对方关闭了连接",
  "it has been silent for {time}": "对方已有 {time} 没有响应",
  "its answer is malformed": "对方的响应格式有误",
  "check the port, and whether it expects TLS": "请检查端口，以及它是否要求 TLS",
  "the broker has confirmed nothing for {time}": "消息队列已有 {time} 没有任何确认",
  "the broker's confirmations are late": "消息队列的确认迟迟未到",
  "{change} at {position} makes a message of {n} bytes, and {verdict}":
    "{position} 处的{change}生成了 {n} 字节的消息，而{verdict}",
  "the row of {table} with the key {key}": " {table} 中键为 {key} 的行",
  "the limit is {n}": "上限是 {n}",
  "raise the limit here and on the broker, filter its largest column out, or name a dead-letter topic":
    "请同时调大此处和消息队列的上限，或过滤掉最大的列，或指定死信 topic",
  "Kafka's producer has given up": "Kafka 生产者已放弃",
  "Kafka's topic {topic} has {n} partitions, so none is numbered {partition}":
    "Kafka 的 topic {topic} 只有 {n} 个分区，没有分区 {partition}",
  "add partitions to it, or configure fewer": "请增加分区，或减少配置的分区数",
  "name another with a rule of the form topic:pattern":
    "请用 topic:pattern 形式的规则指定其他 topic",
  "the topic {topic} has no route": "topic {topic} 没有路由",
  "there is no such topic": "该 topic 不存在",
  "create it": "请创建它",
  "there is no permission": "没有权限",
  "check the access key and its rights": "请检查 access key 及其权限",
  "the broker is busy": "broker 繁忙",
  "the broker {name} has no master": "broker {name} 没有 master",
  "Pulsar has no topic {topic}": "Pulsar 中没有 topic {topic}",
  "create the topic and its namespace": "请创建该 topic 及其命名空间",
  "it refuses the login": "对方拒绝登录",
  "check the token": "请检查 token",
  "the exchange {exchange} routes {key} to no queue":
    "交换机 {exchange} 没有将 {key} 路由到任何队列",
  "bind a queue to it with that key": "请用该路由键绑定一个队列",
  "check the user, the password and the user's permissions": "请检查用户名、密码和该用户的权限",
  "check the virtual host": "请检查 virtual host",
  "create it, or name another": "请创建它，或指定其他名称",
  "the webhook has not answered": "webhook 没有响应",
  "the webhook answers {status}": "webhook 返回 {status}",
  "{remedy}, and then run `canal sink retry`": "{remedy}，然后运行 `canal sink retry`",
  "check the login, the headers and the secret": "请检查登录信息、请求头和密钥",
  "mend the webhook or its url": "请修复 webhook 或它的 url",
  "redirects are not followed, so put the final address in url": "不会跟随重定向，请在 url 中填写最终地址",

  // Settings
  "a restart is needed for the change to {what}": "对 {what} 的修改需要重启才能生效",
  "the clients' login or limits": "客户端的登录信息或限额",
  "the paths of TLS files": "TLS 文件路径",
  "the configuration cannot be read": "无法读取配置",
  "{name} does not run, since {folder} has no instance.toml or instance.properties":
    "{folder} 中没有 instance.toml 或 instance.properties，因此 {name} 未运行",
  "the manager at {address}": "{address} 上的管理端",
  "its last good configuration holds": "仍使用上一次有效的配置",
  "No earlier configuration is kept here": "本机没有保存之前的配置",
  "it does not know the node {node}": "它不认识节点 {node}",
  "add that there, or turn on registration": "请在管理端添加该节点，或开启自动注册",
  "unknown key, which has no effect": "未知的配置项，不会生效",
  "the nearest known one is {key}": "最接近的是 {key}",
  "this is not valid TOML": "这不是有效的 TOML",
  "write `key = value`, with text in 'single quotes'":
    "请写成 `key = value`，文本用 '单引号' 括起来",
  "retype the line's non-breaking or full-width spaces and signs in ASCII":
    "请将该行的不间断空格、全角空格和全角符号改为半角",
  "this is not UTF-8 text": "这不是 UTF-8 文本",
  "save it as UTF-8": "请保存为 UTF-8",
  "the key is followed by a full-width sign": "键后面是全角符号",
  "the list holds a full-width comma": "列表中有全角逗号",
  "type `{sign}`": "请输入半角的 `{sign}`",
  "expected true or false": "应为 true 或 false",
  "expected text": "应为文本",
  "put it in quotes": "请加上引号",
  "expected a whole number from {min} to {max}": "应为 {min} 到 {max} 之间的整数",
  "expected a duration with its unit, such as {example}": "应为带单位的时长，例如 {example}",
  "expected a duration from {min} to {max}": "应为 {min} 到 {max} 之间的时长",
  "a whole number and one of ms, s, m, h and d": "整数加上 ms、s、m、h 或 d",
  "expected a size with its unit, such as {example}": "应为带单位的大小，例如 {example}",
  "expected a size from {min} to {max}, such as 512KiB or 16MiB":
    "应为 {min} 到 {max} 之间的大小，例如 512KiB 或 16MiB",
  "expected host:port, such as 127.0.0.1:3306": "应为 host:port，例如 127.0.0.1:3306",
  "expected an IP address, such as 127.0.0.1, or 0.0.0.0 for all interfaces":
    "应为 IP 地址，例如 127.0.0.1，或表示所有网卡的 0.0.0.0",
  "expected a zone such as Asia/Shanghai or UTC, or an offset such as +08:00":
    "应为时区（如 Asia/Shanghai、UTC）或偏移量（如 +08:00）",
  "expected a time, such as 2025-01-31T08:00:00+08:00":
    "应为时间，例如 2025-01-31T08:00:00+08:00",
  "expected servers as host:port,host:port": "应为 host:port,host:port 形式的服务器列表",
  "line {n} sets this again and wins": "第 {n} 行再次设置了此项，并以它为准",
  "remove one of them": "请删除其中一个",
  "this has no effect in an instance's file": "此项在实例的文件中不生效",
  "move it to the main file": "请移到主配置文件",
  "quotes, and a `#` after a value, are part of the value": "引号以及值后面的 `#` 都会算作值的一部分",
  "remove them if not meant": "若非本意，请删除",
  "a user needs a password": "设置了用户名就必须设置密码",
  "a manager needs the admin password": "使用管理端需要管理员密码",
  "the admin port has no password": "管理端口没有密码",
  "anyone who reaches the client port can read every change": "任何能访问客户端端口的人都能读取所有变更",
  "set {key}, or bind to 127.0.0.1": "请设置 {key}，或只绑定 127.0.0.1",
  "{key} is the same port": "{key} 使用了同一个端口",
  "change one of them": "请修改其中一个",
  "Correct or remove it, since what it should hide would be sent": "请改正或删除它，否则本应隐藏的内容会被发送出去",
  "{table} has no column `{column}`, which {rule} names":
    "{rule} 指定的列 `{column}` 在 {table} 中不存在",
  "correct the mask": "请修改脱敏规则",
  "If DDL adds, drops or renames the column, put `?` behind each of its names":
    "如果该列会被 DDL 添加、删除或重命名，请在它的每个名称后加上 `?`",
  "{rule} matches no table, so it has no effect": "{rule} 没有匹配任何表，因此不生效",
  "remove it": "请删除",
  "correct it": "请改正",
  "cannot read the password file": "无法读取密码文件",
  "check its path, rights and content": "请检查它的路径、权限和内容",
  "check its path and rights": "请检查路径和权限",
  "check the path and its rights": "请检查路径和权限",
};

/** Those of the system and of libraries. */
export const foreignClauses = {
  "Connection refused": "连接被拒绝",
  "Connection reset by peer": "连接被对方重置",
  "Connection timed out": "连接超时",
  "Broken pipe": "连接已断开",
  "No route to host": "无法到达该主机",
  "Network is unreachable": "网络不可达",
  "failed to lookup address information": "无法解析主机名",
  "No such file or directory": "文件或目录不存在",
  "Permission denied": "没有权限",
  "No space left on device": "磁盘空间不足",
  "Read-only file system": "文件系统是只读的",
  "the other side has closed the connection": "对方关闭了连接",
  "the other side does not speak TLS": "对方未使用 TLS",
  "the other side has refused TLS with the alert {alert}": "对方拒绝了 TLS 连接（{alert}）",
  "its certificate is not signed by an authority that is trusted here": "它的证书不是由本机信任的 CA 签发的",
  "its certificate has a wrong signature": "它的证书签名有误",
  "its certificate is refused": "它的证书未被接受",
};
