<simconf><simulation>
  <radiomedium>org.contikios.cooja.radiomediums.UDGM
    <transmitting_range>50.0</transmitting_range>
    <success_ratio_rx>0.5</success_ratio_rx>
  </radiomedium>
  <motetype>
    <mote><interface_config><pos x="0" y="0"/></interface_config><interface_config><id>1</id></interface_config></mote>
    <mote><interface_config><pos x="30" y="0"/></interface_config><interface_config><id>2</id></interface_config></mote>
    <mote><interface_config><pos x="60" y="0"/></interface_config><interface_config><id>3</id></interface_config></mote>
    <mote><interface_config><pos x="90" y="0"/></interface_config><interface_config><id>4</id></interface_config></mote>
    <mote><interface_config><pos x="0" y="30"/></interface_config><interface_config><id>5</id></interface_config></mote>
    <mote><interface_config><pos x="30" y="30"/></interface_config><interface_config><id>6</id></interface_config></mote>
    <mote><interface_config><pos x="60" y="30"/></interface_config><interface_config><id>7</id></interface_config></mote>
    <mote><interface_config><pos x="90" y="30"/></interface_config><interface_config><id>8</id></interface_config></mote>
    <mote><interface_config><pos x="0" y="60"/></interface_config><interface_config><id>9</id></interface_config></mote>
    <mote><interface_config><pos x="30" y="60"/></interface_config><interface_config><id>10</id></interface_config></mote>
    <mote><interface_config><pos x="60" y="60"/></interface_config><interface_config><id>11</id></interface_config></mote>
    <mote><interface_config><pos x="90" y="60"/></interface_config><interface_config><id>12</id></interface_config></mote>
  </motetype>
</simulation></simconf>
